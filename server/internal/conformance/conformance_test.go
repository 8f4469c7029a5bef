package conformance_test

import (
	"bufio"
	"context"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/pubsub/pubsub/server/internal/conformance"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func redis(t *testing.T, driver conformance.Driver) conformance.Target {
	return conformance.Target{Driver: driver, Addrs: []string{conformance.StartRedis(t)}}
}

func ours(t *testing.T, driver conformance.Driver) conformance.Target {
	return conformance.Target{Driver: driver, Addrs: []string{servertest.Listen(t).Addr()}}
}

func TestGRPCAnswersAsRedisDoes(t *testing.T) {
	conformance.Run(t, redis(t, conformance.RESP2), ours(t, conformance.GRPC))
}

// Each Redis seeds its hash tables afresh, so two differ in every open order.
func TestScriptsDependOnNoOrderThatRedisLeavesOpen(t *testing.T) {
	for name, driver := range map[string]conformance.Driver{"RESP2": conformance.RESP2, "RESP3": conformance.RESP3} {
		t.Run(name, func(t *testing.T) { conformance.Run(t, redis(t, driver), redis(t, driver)) })
	}
}

// A faultyClient changes the last item of every event of one kind.
type faultyClient struct {
	conformance.Client
	kind string
}

func (c faultyClient) Receive() (conformance.Reply, error) {
	event, err := c.Client.Receive()
	if items := event.Items; len(items) > 0 && items[0].Text == c.kind {
		items[len(items)-1] = conformance.Reply{Head: "+wrong"}
	}
	return event, err
}

func TestAWrongEventOfAnyKindIsNoticed(t *testing.T) {
	for _, kind := range []string{"message", "pmessage", "subscribe", "unsubscribe", "psubscribe", "punsubscribe"} {
		faulty := func(ctx context.Context, addr string) (conformance.Client, error) {
			client, err := conformance.GRPC(ctx, addr)
			return faultyClient{client, kind}, err
		}
		err := conformance.Compare(t.Context(), ours(t, conformance.GRPC), ours(t, faulty), conformance.NewScript(1, 150))
		if err == nil || !strings.Contains(err.Error(), "+wrong") {
			t.Errorf("with a wrong %s: %v", kind, err)
		}
	}
}

func TestClientsAreSpreadOverAddresses(t *testing.T) {
	// Two servers that know nothing of each other make a broken cluster.
	apart := ours(t, conformance.GRPC)
	apart.Addrs = append(apart.Addrs, servertest.Listen(t).Addr())
	err := conformance.Compare(t.Context(), ours(t, conformance.GRPC), apart, conformance.Script{
		{Client: 0, Commands: []conformance.Command{{"SUBSCRIBE", "a"}}},
		{Client: 2, Commands: []conformance.Command{{"PUBSUB", "NUMSUB", "a"}}},
		{Client: 1, Commands: []conformance.Command{{"PUBSUB", "NUMSUB", "a"}}},
	})
	if err == nil || !strings.HasPrefix(err.Error(), "step 2,") {
		t.Errorf("got %v, want a difference at step 2", err)
	}
}

func FuzzAReplyKeepsItsBytes(f *testing.F) {
	for _, seed := range []string{"+OK\r\n", "$-1\r\n", "*-1\r\n", "$1\r\nab\r\n", ">2\r\n$2\r\n\r\n\r\n_\r\n", "%1\r\n:1\r\n*0\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		source := strings.NewReader(input)
		buffered := bufio.NewReader(source)
		reply, err := conformance.ReadReply(buffered)
		if read := input[:len(input)-source.Len()-buffered.Buffered()]; err == nil && reply.String() != read {
			t.Errorf("read %q as %q", read, reply)
		}
	})
}

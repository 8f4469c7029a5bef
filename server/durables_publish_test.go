package server_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/servertest"
)

// sendBatch sends without waiting for the answer, but until the store has the batch.
func (k *keeper) sendBatch(stream pubsubv1.PubSub_PublishStreamClient, messages ...*pubsubv1.PublishRequest) {
	k.t.Helper()
	if err := stream.Send(&pubsubv1.PublishStreamRequest{Messages: messages}); err != nil {
		k.t.Fatal(err)
	}
	select {
	case <-k.disk.appended:
	case <-k.ctx.Done():
		k.t.Fatal("the store was not given the batch")
	}
}

func TestPromiseAnAcknowledgedPublishToADurableIsOnDisk(t *testing.T) {
	k := newKeeper(t)
	k.attach(&pubsubv1.Attach{Durable: onOrders("billing")}).detach()
	stream := must(k.PublishStream(k.ctx))
	var want []string
	for i := range 6 {
		payload := strconv.Itoa(i)
		if want = append(want, payload+"#1"); i%2 == 0 {
			k.order(payload)
		} else {
			exchange(t, stream, []*pubsubv1.PublishRequest{message("orders", payload)})
		}
		survivor := keeperOn(t, k.disk.afterPowerLoss()).attach(byName("billing"))
		survivor.expect(want...)
		survivor.detach()
	}
}

func TestStoredCountsTheDurablesThatHaveAMessage(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	k.put(&pubsubv1.Durable{Name: "audit", Channels: []string{"orders"}, Patterns: []string{"o*", "*s"}})

	for channel, want := range map[string]int32{"orders": 2, "offers": 1, "chat": 0} {
		if got := must(k.Publish(k.ctx, message(channel, "x"))); got.GetStored() != want || got.GetReceivers() != 0 {
			t.Errorf("%s: got %v, want it stored %d times", channel, got, want)
		}
	}
	mixed := k.batch(message("chat", "x"), message("orders", "x"), message("orders", filler(1<<20+1)), message("news", "x"))
	if !slices.Equal(mixed.GetStored(), []int32{0, 2, 0, 1}) || len(mixed.GetFailures()) != 1 {
		t.Errorf("a mixed batch got %v", mixed)
	}
	if plain := k.batch(message("chat", "x")); len(plain.GetStored()) > 0 {
		t.Errorf("a plain batch got %v", plain)
	}
	k.wantBacklog("billing", 2)
	k.wantBacklog("audit", 4)
}

func TestAPublishThatOneDurableRefusesReachesNobody(t *testing.T) {
	k := newKeeper(t)
	tight := onOrders("tight")
	tight.MaxBytes = 1500
	k.put(onOrders("roomy"))
	k.put(tight)
	live := k.listen("orders")
	k.publish("orders", filler(1000), 1)

	k.call("Publish", message("orders", filler(999))).is(codes.ResourceExhausted, pubsubv1.Reason_REASON_BACKLOG_FULL, `"tight"`, "1500")
	answer := k.batch(message("orders", filler(998)), message("orders", "fits"))
	failures := answer.GetFailures()
	if len(failures) != 1 || failures[0].GetIndex() != 0 || failures[0].GetReason() != pubsubv1.Reason_REASON_BACKLOG_FULL ||
		!slices.Equal(answer.GetReceivers(), []int32{0, 1}) || !slices.Equal(answer.GetStored(), []int32{0, 2}) {
		t.Fatalf("got %v", answer)
	}
	mentions(t, failures[0].GetDetail(), `"tight"`)

	live.expect("message orders "+filler(1000), "message orders fits").expectNothing()
	for _, name := range []string{"roomy", "tight"} {
		c := k.attach(byName(name))
		c.send(acking(c.expect(filler(1000)+"#1", "fits#1")...)).detach()
	}
	k.publish("orders", filler(999), 1)
}

func TestAStreamsOrderHoldsAcrossDurableAndPlainChannels(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	live := k.open().send(subscribe("orders", "chat")).expect("subscribe orders 1", "subscribe chat 2")
	stream := must(k.PublishStream(k.ctx))

	release := k.disk.hold(t)
	channels := slices.Repeat([]string{"orders", "chat", "chat"}, 100)
	for i, channel := range channels {
		k.sendBatch(stream, message(channel, strconv.Itoa(i)))
		if i == len(channels)/2 {
			live.expectNothing()
			release()
		}
	}
	_ = stream.CloseSend()
	for i, channel := range channels {
		live.expect("message " + channel + " " + strconv.Itoa(i))
		if answer := must(stream.Recv()); (len(answer.GetStored()) == 1) != (channel == "orders") {
			t.Fatalf("batch %d, to %s, got %v", i, channel, answer)
		}
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestAPlainChannelDoesNotWaitForTheDisk(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	live := k.open().send(subscribe("orders", "chat")).expect("subscribe orders 1", "subscribe chat 2")
	release := k.disk.hold(t)
	waiting := must(k.PublishStream(k.ctx))
	k.sendBatch(waiting, message("orders", "slow"))

	k.publish("chat", "unary", 1)
	k.batch(message("chat", "streamed"))
	live.expect("message chat unary", "message chat streamed").expectNothing()

	release()
	must(waiting.Recv())
	live.expect("message orders slow")
}

func TestAPlainMessageWaitsOnlyForDurableOnesBeforeIt(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	live := k.open().send(subscribe("orders", "chat")).expect("subscribe orders 1", "subscribe chat 2")
	release := k.disk.hold(t)
	stream := must(k.PublishStream(k.ctx))
	k.sendBatch(stream, message("chat", "1"), message("", "refused"), message("chat", "2"), message("orders", "3"), message("chat", "4"))
	live.expect("message chat 1", "message chat 2").expectNothing()

	release()
	if answer := must(stream.Recv()); !slices.Equal(answer.GetReceivers(), []int32{1, 0, 1, 1, 1}) {
		t.Errorf("got %v", answer)
	}
	live.expect("message orders 3", "message chat 4").expectNothing()
}

// A fullStore matches a batch's last message, and finds out late that it has
// no room, as JetStream can.
type fullStore struct{ durable.Store }

func (fullStore) Append(messages []hub.Message, _ []bool) durable.Commit {
	commit := &fullCommit{durable.NewOutcomes(len(messages))}
	commit.Accept(len(messages)-1, 1)
	return commit
}

func (fullStore) Close() error { return nil }

type fullCommit struct{ durable.Outcomes }

func (*fullCommit) Wait(context.Context) error { return durable.QueueFull("billing", 1) }

func TestAPartlyDeliveredBatchIsNotSaidToBeUnpublished(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		live := p.listen("chat")
		fail := func(want codes.Code, messages ...*pubsubv1.PublishRequest) {
			t.Helper()
			stream := must(p.PublishStream(p.ctx))
			_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: messages})
			if _, err := stream.Recv(); status.Code(err) != want || !strings.Contains(err.Error(), "billing") {
				t.Errorf("got %v, want %v and the cause", err, want)
			}
		}
		fail(codes.ResourceExhausted, message("orders", "1"))
		fail(codes.Unavailable, message("chat", "2"), message("orders", "3"))
		live.expect("message chat 2")
	}, func(c *server.Config) {
		c.OpenStore = func(durable.Options) (durable.Store, error) { return fullStore{}, nil }
	})
}

func TestPipelinedBatchesAndPublishersShareASync(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	streams := []pubsubv1.PubSub_PublishStreamClient{must(k.PublishStream(k.ctx)), must(k.PublishStream(k.ctx))}
	release := k.disk.hold(t)
	before := k.disk.syncs.Load()
	for i := range 200 {
		k.sendBatch(streams[i%2], message("orders", "x"))
	}
	release()
	for i := range 200 {
		must(streams[i%2].Recv())
	}
	// One sync was under way for the first batch, and one takes the rest.
	if syncs := k.disk.syncs.Load() - before; syncs > 2 {
		t.Errorf("200 batches took %d syncs", syncs)
	}
	k.wantBacklog("billing", 200)
}

func TestShutdownAnswersTheBatchesThatWaitForTheDisk(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	live, stream := k.listen("chat"), must(k.PublishStream(k.ctx))
	release := k.disk.hold(t)
	k.sendBatch(stream, message("orders", "1"))
	k.sendBatch(stream, message("orders", "2"))

	stopped := make(chan error, 1)
	go func() { stopped <- k.server.Shutdown(context.WithoutCancel(k.ctx)) }()
	live.end().is(codes.Unavailable, shuttingDown)
	release()

	must(stream.Recv())
	must(stream.Recv())
	_, err := stream.Recv()
	ending{t, err, stream.Trailer()}.is(codes.Unavailable, shuttingDown)
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
	keeperOn(t, k.disk.afterPowerLoss()).attach(byName("billing")).expect("1#1", "2#1")
}

package main

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

func dialStore(t *testing.T, addr string) *grpc.ClientConn {
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func putBilling(t *testing.T, addr string) (backlog int64) {
	response := must(pubsubv1.NewDurablesClient(dialStore(t, addr)).PutDurable(t.Context(),
		&pubsubv1.PutDurableRequest{Durable: &pubsubv1.Durable{Name: "billing", Channels: []string{"orders"}}}))
	return response.GetStatus().GetBacklog()
}

func TestEveryAcknowledgedPublishOutlivesRepeatedKills(t *testing.T) {
	folder := t.TempDir()
	var acknowledged int64
	for round := range 6 {
		running, addr := serve(t, nil, "--data-dir", folder)
		// Unanswered messages may have been kept too, so numbering goes on from the backlog.
		kept := putBilling(t, addr)
		if kept < acknowledged {
			t.Fatalf("after kill %d, %d of %d acknowledged messages are left", round, kept, acknowledged)
		}
		acknowledged = kept + publishUntilKilled(t, running, addr, kept, 1+round*round*5)
	}

	_, addr := serve(t, nil, "--data-dir", folder)
	stream := must(pubsubv1.NewDurablesClient(dialStore(t, addr)).Consume(t.Context()))
	_ = stream.Send(&pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Attach{
		Attach: &pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: "billing"}},
	}})
	kept := must(stream.Recv()).GetAttached().GetBacklog()
	if kept < acknowledged {
		t.Fatalf("%d of %d acknowledged messages are left", kept, acknowledged)
	}
	for next := int64(0); next < kept; {
		ack := &pubsubv1.Ack{}
		for _, delivery := range must(stream.Recv()).GetDeliveries() {
			if got := int64(binary.BigEndian.Uint64(delivery.GetMessage().GetPayload())); got != next {
				t.Fatalf("got message %d in place of %d", got, next)
			}
			ack.Sequences = append(ack.Sequences, delivery.GetSequence())
			next++
		}
		_ = stream.Send(&pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Ack{Ack: ack}})
	}
}

// publishUntilKilled pipelines numbered messages, kills the server at the given
// answer while more are on their way, and returns how many were acknowledged.
func publishUntilKilled(t *testing.T, running *process, addr string, first int64, lastAnswer int) (acknowledged int64) {
	stream := must(pubsubv1.NewPubSubClient(dialStore(t, addr)).PublishStream(t.Context()))
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for next, err := first, error(nil); err == nil; {
			request := &pubsubv1.PublishStreamRequest{}
			for range 10 {
				payload := make([]byte, 1000)
				binary.BigEndian.PutUint64(payload, uint64(next))
				request.Messages = append(request.Messages, &pubsubv1.PublishRequest{Channel: "orders", Payload: payload})
				next++
			}
			err = stream.Send(request)
		}
	})
	for answers := 1; ; answers++ {
		answer, err := stream.Recv()
		if err != nil {
			if answers <= lastAnswer {
				t.Fatalf("before the kill: %v", err)
			}
			running.wait()
			return acknowledged
		}
		for _, copies := range answer.GetStored() {
			acknowledged += int64(copies)
		}
		if answers == lastAnswer {
			running.signal(syscall.SIGKILL)
		}
	}
}

func (p *process) signal(signal os.Signal) {
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Error(err)
	}
}

func TestTheDefaultDataFolderIsLoggedPrivateAndMadeWithTheFirstDurable(t *testing.T) {
	state := t.TempDir()
	folder := filepath.Join(state, "pubsub")
	env := []string{"XDG_STATE_HOME=" + state}
	_, addr := serve(t, env)
	shellAt(t, addr).run("publish", "orders", "unkept").prints("0\n")
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("before any durable, the folder is there: %v", err)
	}
	putBilling(t, addr)
	if mode := must(os.Stat(folder)).Mode(); mode != fs.ModeDir|0o700 {
		t.Errorf("the folder's mode is %v", mode)
	}

	sh := serverShell(t)
	sh.env = append(sh.env, "XDG_STATE_HOME="+filepath.Join(state, "other"))
	logging := sh.start("serve")
	logging.await(logging.stderr, filepath.Join(state, "other", "pubsub"))
}

func TestASecondServerOnAFolderSaysSoAndExits(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "data")
	first, addr := serve(t, nil, "--data-dir", folder)
	putBilling(t, addr)
	serverShell(t).run("serve", "--data-dir", folder).fails(exitFailure, folder, "in use by another server")

	shellAt(t, addr).run("publish", "orders", "kept")
	first.signal(syscall.SIGTERM)
	first.wait().prints("")
	if _, addr = serve(t, nil, "--data-dir", folder); putBilling(t, addr) != 1 {
		t.Error("the first server's message was not kept")
	}
}

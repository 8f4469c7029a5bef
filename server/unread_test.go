package server_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

// leastUnread leaves 64 MiB for what clients have not read.
func leastUnread(c *server.Config) { c.TotalBufferBytes = 64 << 20 }

func (s *subscriber) expectClosedConnection(t *testing.T) {
	t.Helper()
	if err := s.end().err; status.Code(err) != codes.Unavailable {
		t.Errorf("ended with %v, want a closed connection", err)
	}
}

func TestAConnectionThatLeavesLargeAnswersUnreadIsClosed(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		request := &pubsubv1.CountSubscribersRequest{Channels: slices.Repeat([]string{filler(1024)}, 1000)}
		ask := func(p *peer, count int) {
			for range count {
				_ = must(p.conn.NewStream(p.ctx, &grpc.StreamDesc{}, pubsubv1.PubSub_CountSubscribers_FullMethodName)).SendMsg(request)
				synctest.Wait()
			}
		}
		modest, greedy := connect(t, s, smallWindow), connect(t, s, smallWindow)
		spared, lost := modest.listen("quiet"), greedy.listen("quiet")
		ask(modest, 2)
		ask(greedy, 55)
		for range 10 {
			must(modest.CountSubscribers(modest.ctx, request)) // what is read costs nothing
		}
		lost.expectNothing()

		ask(greedy, 10)
		lost.expectClosedConnection(t)
		spared.expectNothing()
	}, leastUnread)
}

func TestAConnectionThatLeavesReceiptsUnreadOnManyStreamsIsClosed(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, smallWindow)
		bystander := p.listen("quiet")
		request := &pubsubv1.PublishStreamRequest{Messages: slices.Repeat([]*pubsubv1.PublishRequest{{}}, 100)}
		block := func(streams int) {
			for range streams {
				stream := must(p.PublishStream(p.ctx))
				for range 60 {
					_ = stream.Send(request)
				}
			}
			time.Sleep(time.Minute)
		}
		block(50)
		bystander.expectNothing()
		block(15)
		bystander.expectClosedConnection(t)
	}, leastUnread)
}

func TestCutStreamsOnManyConnectionsShareOneLimit(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		var cut []*subscriber
		for range 70 {
			cut = append(cut, connect(t, s, smallWindow).listen("flood"))
		}
		connect(t, s).flood("flood", 7, 1<<20)
		time.Sleep(time.Minute)
		endings := map[codes.Code]int{}
		for _, sub := range cut {
			_, end := sub.follow(7, 1<<20, 0)
			endings[status.Code(end.err)]++
		}
		// Each holds one message, so 62 fit.
		if endings[codes.ResourceExhausted] != 62 || endings[codes.Unavailable] != 8 {
			t.Errorf("endings: %v", endings)
		}
	}, leastUnread, tightBuffer)
}

func TestASilentConnectionDoesNotHoldUpShutdown(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		defer must(s.Dial(t.Context(), "")).Close()
		console := bufconn.Listen(1)
		go func() { _ = s.ServeConsole(console) }()
		defer must(console.Dial()).Close()
		synctest.Wait()
		if took := shutDown(t, s); took > time.Second {
			t.Errorf("took %v", took)
		}
	})
}

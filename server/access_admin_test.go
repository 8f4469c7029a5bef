package server_test

import (
	"runtime"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

func (p *peer) named(client string) *peer {
	other := *p
	other.ctx = metadata.AppendToOutgoingContext(p.ctx, "pubsub-client", client)
	return &other
}

func (p *peer) subscriberPage(size int32, token string) (*pubsubv1.ListSubscribersResponse, error) {
	synctest.Wait()
	return pubsubv1.NewAdminClient(p.conn).ListSubscribers(p.ctx, &pubsubv1.ListSubscribersRequest{PageSize: size, PageToken: token})
}

func TestListSubscribersDescribesEachStreamFurthestBehindFirst(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		root := connect(t, s, smallWindow).as("root")
		root.open().expectNothing()
		root.named("wide").open().send(subscribe(numbered("channel.%03d", 150)...)).drain()
		root.as("desk").named("laggard").listen("sport").send(pjoin("editors", "news.*")).expect("psubscribe news.* 2")
		root.flood("sport", 40, 50_000)

		listed := must(root.subscriberPage(0, "")).GetSubscribers()
		if len(listed) != 2 {
			t.Fatalf("listed %.500v", listed)
		}
		laggard, wide := listed[0], listed[1]
		held := laggard.GetSubscriptions()
		wantPrinted(t, []any{laggard.GetClient(), laggard.GetUser(), laggard.GetProtocol(), laggard.GetSubscriptionCount()}, "[laggard desk grpc 2]")
		wantPrinted(t, []string{held[0].GetChannel(), held[1].GetPattern(), held[1].GetGroup()}, "[sport news.* editors]")
		if laggard.GetBufferedBytes() < 1_000_000 || laggard.GetAddress() == "" || laggard.GetId() == wide.GetId() {
			t.Errorf("the laggard is %v", laggard)
		}
		wantPrinted(t, []any{wide.GetClient(), *wide.BufferedBytes, wide.GetSubscriptionCount(), len(wide.GetSubscriptions())}, "[wide 0 150 100]")
	}, newsDesk.apply)
}

func TestListSubscribersPagesThroughEachStreamOnce(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, smallWindow)
		var streams []*subscriber
		for _, name := range numbered("s%d", 5) {
			streams = append(streams, p.named(name).listen(name))
		}
		p.flood("s3", 40, 50_000)
		var pages [][]string
		for token := ""; token != "" || pages == nil; {
			page := must(p.subscriberPage(2, token))
			var clients []string
			for _, listed := range page.GetSubscribers() {
				clients = append(clients, listed.GetClient())
			}
			if pages == nil {
				// The order of the backlogs changes between the pages.
				streams[3].followAll(40, 50_000, 0)
				p.flood("s4", 80, 50_000)
				runtime.GC()
			}
			pages, token = append(pages, clients), page.GetNextPageToken()
		}
		wantPrinted(t, pages, "[[s3 s0] [s1 s2] [s4]]")

		for size, token := range map[int32]string{-1: "", 1: "not a token"} {
			_, err := p.subscriberPage(size, token)
			wantPrinted(t, status.Code(err), codes.InvalidArgument.String())
		}
	})
}

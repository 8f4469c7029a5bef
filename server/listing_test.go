package server_test

import (
	"runtime"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

// list follows a listing to its end, and returns the size of each page too.
func (p *peer) list(request *pubsubv1.ListChannelsRequest) (channels []string, pages []int) {
	for {
		response := must(p.ListChannels(p.ctx, request))
		channels, pages = append(channels, response.GetChannels()...), append(pages, len(response.GetChannels()))
		if request.PageToken = response.GetNextPageToken(); request.PageToken == "" {
			return channels, pages
		}
	}
}

func TestChannelsAreListedInSortedPages(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		names := numbered("room:%04d", 2500)
		p.open().send(subscribe(names...)).drain()
		for _, test := range []struct {
			request *pubsubv1.ListChannelsRequest
			want    []string
			pages   []int
		}{
			{&pubsubv1.ListChannelsRequest{}, names, []int{1000, 1000, 500}},
			{&pubsubv1.ListChannelsRequest{PageSize: 1250}, names, []int{1250, 1250}},
			{&pubsubv1.ListChannelsRequest{PageSize: 4, Pattern: "*:001?"}, names[10:20], []int{4, 4, 2}},
			{&pubsubv1.ListChannelsRequest{Pattern: "room"}, nil, []int{0}},
		} {
			if got, pages := p.list(test.request); !slices.Equal(got, test.want) || !slices.Equal(pages, test.pages) {
				t.Errorf("%v: pages of %v, want %v; in order: %t", test.request, pages, test.pages, slices.Equal(got, test.want))
			}
		}
	})
}

func TestAPageTokenOutlivesItsChannel(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(subscribe("a", "b", "c", "d"))
		sub.drain()
		token := must(p.ListChannels(p.ctx, &pubsubv1.ListChannelsRequest{PageSize: 2})).GetNextPageToken()
		sub.send(unsubscribe("a", "b")).drain()
		for range 2 {
			if got, _ := p.list(&pubsubv1.ListChannelsRequest{PageToken: token}); !slices.Equal(got, []string{"c", "d"}) {
				t.Errorf("the rest: %q", got)
			}
			runtime.GC() // which takes the server's sorted copy
		}
	})
}

func TestAPageIsCutToWhatADefaultClientReads(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		names := numbered("%01024d", 4200)
		for some := range slices.Chunk(names, 3000) {
			p.open().send(subscribe(some...)).drain()
		}
		if got, _ := p.list(&pubsubv1.ListChannelsRequest{PageSize: 1 << 30}); !slices.Equal(got, names) {
			t.Errorf("got %d of %d channels", len(got), len(names))
		}
	})
}

func TestABadPageIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.call("ListChannels", &pubsubv1.ListChannelsRequest{PageSize: -1}).is(codes.InvalidArgument, invalid, "page size")
		p.call("ListChannels", &pubsubv1.ListChannelsRequest{PageToken: "page 2"}).is(codes.InvalidArgument, invalid, "page token")
	})
}

func TestUpToAThousandChannelsAreCountedInTheOrderAsked(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.listen("20")
		p.listen("20")
		p.listen("100")
		names := numbered("%d", 1001)
		counts := must(p.CountSubscribers(p.ctx, &pubsubv1.CountSubscribersRequest{Channels: names[:1000]})).GetChannels()
		for i, name := range names[:1000] {
			if got := counts[i]; got.GetChannel() != name || *got.Subscribers != map[string]int32{"20": 2, "100": 1}[name] {
				t.Fatalf("for %s: %v", name, got)
			}
		}
		p.call("CountSubscribers", &pubsubv1.CountSubscribersRequest{Channels: names}).is(codes.InvalidArgument, tooLarge, "limit is 1000")
	})
}

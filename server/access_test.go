package server_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

var newsDesk = grants{"desk": `publish: ["news.*"], subscribe: ["news.*", sport], group: [editors]`}

func TestADeniedMessageFailsAloneAndItsStreamCarriesOn(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		all := p.as("root").open().send(psubscribe("*")).expect("psubscribe * 1")
		stream := must(p.PublishStream(p.as("desk").ctx))
		wantPrinted(t, outcomesOf(exchange(t, stream, []*pubsubv1.PublishRequest{
			message("vault", "a"), message("news.eu", "b"), message("vault", "c"), message("vault", "d"), message("News.eu", "e"),
		})), "DENIED 1 DENIED DENIED DENIED")
		wantPrinted(t, outcomesOf(exchange(t, stream, []*pubsubv1.PublishRequest{message("news.us", "f")})), "1")
		all.expect("pmessage * news.eu b", "pmessage * news.us f").expectNothing()
	}, newsDesk.apply)
}

func TestADeniedNameIsRejectedAndItsStreamCarriesOn(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.as("desk").open().send(subscribe("news.eu", "vault", "sport", "sports"))
		sub.expect("subscribe news.eu 1").expectDenial("vault").expect("subscribe sport 2").expectDenial("sports")
		p.as("root").publish("vault", "secret", 0)
		p.as("root").publish("sport", "goal", 1)
		sub.expect("message sport goal").expectNothing()
	}, newsDesk.apply)
}

func TestNoPatternReachesAChannelThatTheUserMayNotRead(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.as("desk").open()
		for _, pattern := range []string{"*", "news*", "news?*", "news[.x]*", "[n]ews.*", "*news.*", `news\*`, "sport*", "spor?", "sport[^x]"} {
			sub.send(psubscribe(pattern)).expectDenial(pattern)
			sub.send(pjoin("editors", pattern)).expectDenial(pattern)
		}
		for i, pattern := range []string{"news.*", "news.a*", `n\ews.?`, "sport"} {
			sub.send(psubscribe(pattern)).expect(fmt.Sprint("psubscribe ", pattern, " ", i+1))
		}
		for _, channel := range []string{"news", "newsx", "news*", "sports", "xnews.a", "vault"} {
			p.as("root").publish(channel, "secret", 0)
		}
		sub.expectNothing()
	}, newsDesk.apply)
}

func TestAGroupNeedsItsOwnGrantAndBringsOnlyTheMembersChannel(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.as("root").open().send(join("editors", "vault")).expect("subscribe vault 1")
		sub := p.as("desk").open()
		sub.send(join("auditors", "sport")).expectDenial("sport")
		sub.send(join("editors", "vault", "sport")).expectDenial("vault").expect("subscribe sport 1")
		for range 10 {
			p.as("root").publish("vault", "secret", 1)
		}
		sub.expectNothing()
	}, newsDesk.apply)
}

func TestListingsAndCountsShowOnlyWhatTheCallerMayRead(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		root := connect(t, s).as("root")
		root.open().send(subscribe("archive", "news.eu", "news.us", "payroll", "sport", "vault")).send(psubscribe("*", "news.e*")).drain()
		desk := root.as("desk")
		channels, _ := desk.list(&pubsubv1.ListChannelsRequest{PageSize: 1})
		wantPrinted(t, channels, "[news.eu news.us sport]")
		wantPrinted(t, []int32{desk.subscribers("sport"), desk.subscribers("vault"), desk.patterns(), root.patterns()}, "[1 0 1 2]")

		rootsToken := must(root.ListChannels(root.ctx, &pubsubv1.ListChannelsRequest{PageSize: 1})).GetNextPageToken()
		channels, _ = desk.list(&pubsubv1.ListChannelsRequest{PageToken: rootsToken})
		wantPrinted(t, channels, "[news.eu news.us sport]")
	}, newsDesk.apply)
}

func TestAPublishRateIsSharedByAUsersConnectionsAndSurvivesAReload(t *testing.T) {
	limited := grants{"shop": `publish: [news], publish_rate: 2, publish_burst: 3`}
	simulate(t, func(t *testing.T, s *servertest.Server) {
		first, second := connect(t, s).as("shop"), connect(t, s).as("shop")
		news := message("news", "")
		wantPrinted(t, outcomesOf(first.batch(message("vault", ""), news, news)), "DENIED 0 0")
		wantPrinted(t, outcomesOf(second.batch(news, news)), "0 LIMIT_REACHED")
		limited.reload(t, s)
		first.call("Publish", news).is(codes.ResourceExhausted, limitReached, "shop", "2 messages a second")
		first.as("root").publish("news", "", 0)
		time.Sleep(time.Second)
		wantPrinted(t, outcomesOf(first.batch(news, news, news)), "0 0 LIMIT_REACHED")
	}, limited.apply)
}

func TestAReloadEndsExactlyTheSubscribersThatLostARight(t *testing.T) {
	const before = `subscribe: ["news.*", sport], group: [editors]`
	var log journal
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, grpc.WithUserAgent("newsroom"))
		hold := func(user string, request *command) *subscriber {
			sub := p.as(user).open().send(request)
			sub.next()
			return sub
		}
		kept := []*subscriber{hold("same", subscribe("news.eu")), hold("narrowed", subscribe("news.eu"))}
		lost := map[string]*subscriber{
			"sport":   hold("narrowed", subscribe("sport")),
			"news.*":  hold("narrowed", psubscribe("news.*")),
			"editors": hold("narrowed", join("editors", "news.eu")),
		}
		removed := hold("removed", subscribe("news.eu"))
		log.take()

		grants{"same": before, "narrowed": `subscribe: [news.eu]`, "added": before}.reload(t, s)
		p.as("root").publish("news.eu", "after", 2)
		for name, sub := range lost {
			sub.end().isDenied("narrowed", name)
		}
		removed.end().isUnauthenticated()
		for _, sub := range kept {
			sub.expect("message news.eu after")
		}
		kept[1].send(subscribe("sport")).expectDenial("sport")
		p.as("added").listen("sport")

		cuts := slices.DeleteFunc(strings.Split(log.take(), "\n"), func(line string) bool { return !strings.Contains(line, "cut a subscriber") })
		wantPrinted(t, len(cuts), "4")
		for _, line := range cuts {
			mentions(t, line, "level=WARN", " id=", `client="newsroom`, " address=", "protocol=grpc", " detail=")
		}
		mentions(t, strings.Join(cuts, "\n"), "user=narrowed", "reason=REASON_DENIED", "user=removed", "reason=REASON_UNAUTHENTICATED")
	}, grants{"same": before, "narrowed": before, "removed": before}.apply, log.at(slog.LevelWarn))
}

func TestAReloadAppliesToOpenPublishStreams(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s).as("shop")
		stream := must(p.PublishStream(p.ctx))
		both := []*pubsubv1.PublishRequest{message("old", ""), message("new", "")}
		wantPrinted(t, outcomesOf(exchange(t, stream, both)), "0 DENIED")
		grants{"shop": `publish: [new]`}.reload(t, s)
		wantPrinted(t, outcomesOf(exchange(t, stream, both)), "DENIED 0")
		grants{}.reload(t, s)
		_, err := stream.Recv()
		ending{t, err, stream.Trailer()}.isUnauthenticated()
	}, grants{"shop": `publish: [old]`}.apply)
}

func TestUsersCannotBeTurnedOnOrOffWhileTheServerRuns(t *testing.T) {
	t.Parallel()
	open, closed := servertest.New(t), servertest.New(t, newsDesk.apply)
	if open.SetUsers(newsDesk.users()) == nil || closed.SetUsers(nil) == nil {
		t.Error("SetUsers succeeded")
	}
	connect(t, open).publish("news", "", 0)
	connect(t, closed).call("Publish", message("news", "")).isUnauthenticated()
}

func TestTokensReachNoLogAndNoError(t *testing.T) {
	var log journal
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.as("desk").listen("sport")
		var seen strings.Builder
		for _, authorization := range []string{"Bearer " + tokenOf("desk"), "Bearer " + tokenOf("nobody"), tokenOf("desk"), "Basic " + tokenOf("desk")} {
			ctx := authorized(p.ctx, authorization)
			for name, row := range accessTable {
				seen.WriteString(firstAnswer(ctx, p.conn, name, row.request))
			}
			_, err := p.Publish(ctx, message("vault", ""))
			seen.WriteString(err.Error())
		}
		grants{}.reload(t, s)
		seen.WriteString(log.take())
		mentions(t, seen.String(), "code=Unauthenticated", "code=PermissionDenied", "code=OK", "cut a subscriber")
		if at := strings.Index(seen.String(), tokenOf("")); at >= 0 {
			t.Errorf("a token is in %.300s", seen.String()[max(0, at-200):])
		}
	}, newsDesk.apply, log.at(slog.LevelDebug))
}

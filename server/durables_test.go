package server_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
)

func TestPutChangesADurablesSettingsAndKeepsItsQueue(t *testing.T) {
	k := newKeeper(t)
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing")})
	k.order("old")
	changed := &pubsubv1.Durable{
		Name: "billing", Channels: []string{"a", "b"}, Patterns: []string{"c*"},
		MaxBytes: 1000, DropOldest: true, MaxFailures: 3, AckTimeout: durationpb.New(time.Hour),
	}
	got := k.put(changed)
	if !proto.Equal(got.GetDurable(), changed) || got.GetBacklog() != 1 || got.GetBacklogBytes() < 3 || got.GetConsumers() != 1 {
		t.Errorf("got %v", got)
	}
	k.order("unwanted")
	k.publish("cat", "new", 0)
	c.expect("old#1", "new#1")
}

func TestDeletingADurableEndsItsConsumersAndItsQueue(t *testing.T) {
	k := newKeeper(t)
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing")})
	k.order("1")
	must(k.DeleteDurable(k.ctx, &pubsubv1.DeleteDurableRequest{Name: "billing"}))
	c.end().is(codes.NotFound, pubsubv1.Reason_REASON_NOT_FOUND, `"billing"`)
	k.order("2")
	k.put(onOrders("billing"))
	k.wantBacklog("billing", 0)
}

func (k *keeper) listDurables(request *pubsubv1.ListDurablesRequest) (names []string, pages []int) {
	for {
		response := must(k.ListDurables(k.ctx, request))
		for _, status := range response.GetDurables() {
			names = append(names, status.GetDurable().GetName())
		}
		pages = append(pages, len(response.GetDurables()))
		if request.PageToken = response.GetNextPageToken(); request.GetPageToken() == "" {
			return names, pages
		}
	}
}

func TestDurablesAreListedInSortedPages(t *testing.T) {
	k := newKeeper(t)
	want := numbered("sub:%d", 6)
	for _, name := range slices.Backward(slices.Concat(want, []string{"other"})) {
		k.put(onOrders(name))
	}
	for size, wantPages := range map[int32][]int{0: {6}, 3: {3, 3}, 4: {4, 2}} {
		names, pages := k.listDurables(&pubsubv1.ListDurablesRequest{Pattern: "sub:*", PageSize: size})
		if !slices.Equal(names, want) || !slices.Equal(pages, wantPages) {
			t.Errorf("a page size of %d gave %q in pages of %v", size, names, pages)
		}
	}
}

func TestTheLargestDurablesAreListedToADefaultClient(t *testing.T) {
	k := newKeeper(t)
	want := numbered("wide%02d", 18)
	for _, name := range want {
		k.put(&pubsubv1.Durable{Name: name, Channels: numbered("%01024d", 256)})
	}
	if names, _ := k.listDurables(&pubsubv1.ListDurablesRequest{}); !slices.Equal(names, want) {
		t.Errorf("listed %q", names)
	}
}

func TestBadSettingsAreRefusedAlikeByPutAndAttach(t *testing.T) {
	k := newKeeper(t, func(c *server.Config) { c.MaxDurables = 1 })
	k.put(onOrders("only"))
	type settings = pubsubv1.Durable
	for _, bad := range []struct {
		change func(*settings)
		code   codes.Code
		reason pubsubv1.Reason
		word   string
	}{
		{func(d *settings) { d.Name = "" }, codes.InvalidArgument, invalid, "empty"},
		{func(d *settings) { d.Name = filler(1025) }, codes.InvalidArgument, tooLarge, "1024"},
		{func(d *settings) { d.Name = "only.dead" }, codes.InvalidArgument, invalid, "reserved"},
		{func(d *settings) { d.Channels = []string{""} }, codes.InvalidArgument, invalid, "empty"},
		{func(d *settings) { d.Patterns = []string{strings.Repeat("?", 65)} }, codes.InvalidArgument, invalid, "64"},
		{func(d *settings) { d.Channels = numbered("%d", 10_001) }, codes.ResourceExhausted, limitReached, "10000"},
		{func(d *settings) { d.MaxBytes = -1 }, codes.InvalidArgument, invalid, "max_bytes"},
		{func(d *settings) { d.MaxFailures = -1 }, codes.InvalidArgument, invalid, "max_failures"},
		{func(d *settings) { d.AckTimeout = durationpb.New(-1) }, codes.InvalidArgument, invalid, "ack_timeout"},
		{func(*settings) {}, codes.ResourceExhausted, limitReached, "1"},
	} {
		d := onOrders("another")
		bad.change(d)
		k.invoke(pubsubv1.Durables_PutDurable_FullMethodName, &pubsubv1.PutDurableRequest{Durable: d}).is(bad.code, bad.reason, bad.word)
		k.consume(attaching(&pubsubv1.Attach{Durable: d})).end().is(bad.code, bad.reason, bad.word)
	}
	if names, _ := k.listDurables(&pubsubv1.ListDurablesRequest{}); len(names) != 1 {
		t.Errorf("listed %q", names)
	}
}

func TestEachRefusalOfTheDurablesServiceHasItsReason(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	const notFound = pubsubv1.Reason_REASON_NOT_FOUND
	k.invoke(pubsubv1.Durables_PutDurable_FullMethodName, &pubsubv1.PutDurableRequest{Durable: &pubsubv1.Durable{Name: "bare"}}).
		is(codes.InvalidArgument, invalid, "a channel or a pattern")
	k.invoke(pubsubv1.Durables_DeleteDurable_FullMethodName, &pubsubv1.DeleteDurableRequest{Name: "absent"}).
		is(codes.NotFound, notFound, `"absent"`)
	k.invoke(pubsubv1.Durables_ListDurables_FullMethodName, &pubsubv1.ListDurablesRequest{PageToken: "?"}).
		is(codes.InvalidArgument, invalid, "token")

	k.consume(attaching(byName("absent"))).end().is(codes.NotFound, notFound, `"absent"`)
	k.consume(attaching(&pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: "billing", Channels: []string{"news"}}})).end().
		is(codes.FailedPrecondition, pubsubv1.Reason_REASON_CONFLICT, "orders", "news")

	attach := attaching(byName("billing"))
	for word, requests := range map[string][]*pubsubv1.ConsumeRequest{
		"must be attach": {acking(1)},
		"no other":       {attach, attach},
		"no command":     {attach, {}},
		"delay":          {attach, nacking(durationpb.New(-1), 1)},
		"max_in_flight":  {attaching(&pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: -1})},
	} {
		k.consume(requests...).end().is(codes.InvalidArgument, invalid, word)
	}
	silent := k.consume()
	_ = silent.stream.CloseSend()
	silent.end().is(codes.InvalidArgument, invalid, "must be attach")
	k.consume(attach, acking(make([]uint64, 1<<16+1)...)).end().is(codes.InvalidArgument, tooLarge, "65536")
	k.consume(attaching(&pubsubv1.Attach{Durable: onOrders("billing"), Consumer: filler(1025)})).end().
		is(codes.InvalidArgument, tooLarge, "consumer name")
}

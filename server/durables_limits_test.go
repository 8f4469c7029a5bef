package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/grpc/codes"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
)

func TestLimitsOfADurablesSettings(t *testing.T) {
	type settings = pubsubv1.Durable
	for what, limit := range map[string]struct {
		value  int
		code   codes.Code
		reason pubsubv1.Reason
		set    func(*settings, int)
	}{
		"name":      {1024, codes.InvalidArgument, tooLarge, func(d *settings, n int) { d.Name = filler(n) }},
		"channel":   {1024, codes.InvalidArgument, tooLarge, func(d *settings, n int) { d.Channels = []string{filler(n)} }},
		"pattern":   {1024, codes.InvalidArgument, tooLarge, func(d *settings, n int) { d.Patterns = []string{filler(n)} }},
		"wildcards": {64, codes.InvalidArgument, invalid, func(d *settings, n int) { d.Patterns = []string{strings.Repeat("?", n)} }},
		"alike":     {1000, codes.ResourceExhausted, limitReached, func(d *settings, n int) { d.Patterns = numbered("*%d*", n) }},
		"names":     {10_000, codes.ResourceExhausted, limitReached, func(d *settings, n int) { d.Channels = numbered("%d", n) }},
		"bytes of names": {256 << 10, codes.ResourceExhausted, limitReached, func(d *settings, n int) {
			d.Channels = append(numbered("%01000d", n/1000), filler(n%1000))
		}},
	} {
		t.Run(what, func(t *testing.T) {
			k, d := newKeeper(t), onOrders("billing")
			limit.set(d, limit.value+1)
			k.tryPut(d).is(limit.code, limit.reason, fmt.Sprint(limit.value))
			limit.set(d, limit.value)
			k.put(d)
		})
	}
}

func TestLimitOfDurables(t *testing.T) {
	k := newKeeper(t, func(c *server.Config) { c.MaxDurables = 2 })
	k.put(onOrders("first"))
	k.put(onOrders("second"))
	k.tryPut(onOrders("third")).is(codes.ResourceExhausted, limitReached, "limit of 2")
	k.put(onOrders("second"))
	must(k.DeleteDurable(k.ctx, &pubsubv1.DeleteDurableRequest{Name: "first"}))
	k.put(onOrders("third"))
}

func TestLimitOfAQueueHoldsWhateverADurableAsks(t *testing.T) {
	measured := keeperOn(t, newDisk(vfs.NewMem()))
	measured.put(onOrders("billing"))
	measured.order(filler(1000))
	size := measured.put(onOrders("billing")).GetBacklogBytes()

	k, d := newKeeper(t, func(c *server.Config) { c.MaxQueueBytes = 2 * size }), onOrders("billing")
	d.MaxBytes = 1 << 40
	k.put(d)
	k.order(filler(1000))
	k.call("Publish", message("orders", filler(1001))).is(codes.ResourceExhausted, pubsubv1.Reason_REASON_BACKLOG_FULL, fmt.Sprint(2*size))
	k.order(filler(1000))
	k.wantBacklog("billing", 2)
}

func TestLimitsOfAConsumersRequests(t *testing.T) {
	k := newKeeper(t)
	k.attach(&pubsubv1.Attach{Durable: onOrders("billing"), Consumer: filler(1024)}).send(acking(make([]uint64, 1<<16)...)).detach()
	k.attach(byName("billing")).send(acking(make([]uint64, 1<<16+1)...)).end().is(codes.InvalidArgument, tooLarge, "65536")
	k.attach(byName("billing")).send(nacking(nil, make([]uint64, 1<<16)...)).detach()
	k.attach(byName("billing")).send(nacking(nil, make([]uint64, 1<<16+1)...)).end().is(codes.InvalidArgument, tooLarge, "65536")
}

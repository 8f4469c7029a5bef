package server_test

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/durable"
)

func TestUnacknowledgedMessagesComeFirstAfterABrokenConnection(t *testing.T) {
	k := newKeeper(t)
	doomed := k.reconnect(t)
	first := doomed.attach(&pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: 3})
	k.order("1", "2", "3")
	sequences := first.expect("1#1", "2#1", "3#1")
	first.send(acking(sequences[0]))
	k.await(func(s *pubsubv1.DurableStatus) bool { return s.GetBacklog() == 2 })
	_ = doomed.conn.Close()
	k.await(func(s *pubsubv1.DurableStatus) bool { return s.GetConsumers() == 0 })
	k.order("4")

	second := k.attach(byName("billing"))
	if again := second.expect("2#2", "3#2", "4#1"); !slices.Equal(again[:2], sequences[1:]) || again[2] <= again[1] {
		t.Errorf("the sequences %v became %v", sequences, again)
	}
	if got := second.attached; got.GetBacklog() != 3 || got.GetConsumers() != 1 || !proto.Equal(got.GetDurable(), onOrders("billing")) {
		t.Errorf("attached to %v", got)
	}
}

// await asks until the first durable is as wanted, since acks and broken
// connections get no answer.
func (k *keeper) await(wanted func(*pubsubv1.DurableStatus) bool) {
	for done := false; !done; {
		done = wanted(must(k.ListDurables(k.ctx, &pubsubv1.ListDurablesRequest{})).GetDurables()[0])
	}
}

func TestTheWindowHoldsAConsumerBackAndHeartbeatsGoOn(t *testing.T) {
	k := newKeeper(t, quickHeartbeat)
	k.put(onOrders("billing"))
	k.order("1", "2", "3", "4")
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: 2})
	held := c.expect("1#1", "2#1")
	c.expectHeartbeat()
	c.expectHeartbeat()
	c.send(acking(held[1], held[1], 1<<60)).expect("3#1")
	c.expectHeartbeat()
	c.detach()
	k.wantBacklog("billing", 3)
}

func TestTheWindowIsAlsoInBytes(t *testing.T) {
	k := newKeeper(t)
	k.put(onOrders("billing"))
	const window = durable.MaxInFlightBytes >> 20
	k.flood("orders", window+2, 1<<20)
	c := k.attach(byName("billing"))
	oldest := c.next()
	for range window - 1 {
		c.next()
	}
	c.send(acking(oldest.GetSequence())).next()
	c.detach()
}

func TestConsumersSplitAQueueAndInheritFromOneThatDies(t *testing.T) {
	k := newKeeper(t)
	narrow := &pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: 2}
	first := k.attach(narrow)
	k.order("1", "2", "3", "4")
	first.expect("1#1", "2#1")
	second := k.attach(narrow)
	second.send(acking(second.expect("3#1", "4#1")...))
	first.cancel()
	second.expect("1#2", "2#2")
}

func TestAConsumerTakesOverFromAStalledStreamOfItsName(t *testing.T) {
	k := newKeeper(t)
	worker := &pubsubv1.Attach{Durable: onOrders("billing"), Consumer: "worker"}
	k.put(worker.GetDurable())
	const count = 40
	k.flood("orders", count, 100<<10)
	stalled := k.reconnect(t, smallWindow).attach(worker)
	oldest := stalled.next()

	successor := k.attach(worker)
	for i := range uint64(count) {
		if got := successor.next(); got.GetSequence() != oldest.GetSequence()+i || i == 0 && got.GetAttempt() != 2 {
			t.Fatalf("delivery %d has sequence %d and attempt %d", i, got.GetSequence(), got.GetAttempt())
		}
	}
	stalled.end().is(codes.Aborted, pubsubv1.Reason_REASON_REPLACED, `"worker"`)
}

// look attaches and half-closes at once, as grpcurl does.
func (k *keeper) look(name string) *consumer {
	c := k.consume(attaching(byName(name)))
	_ = c.stream.CloseSend()
	return c.confirmed()
}

func TestALookShowsTheBacklogAndCountsForNothing(t *testing.T) {
	k := newKeeper(t)
	fragile := onOrders("billing")
	fragile.MaxFailures = 1
	k.put(fragile)
	k.order("1", "2")
	for range 3 {
		look := k.look("billing")
		look.expect("1#1", "2#1")
		look.detach()
	}
}

func TestALookDisturbsNoRunningConsumer(t *testing.T) {
	k := newKeeper(t)
	running := k.attach(&pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: 1})
	k.order("1", "2", "3")
	held := running.expect("1#1")
	look := k.look("billing")
	if end := look.end(); look.attached.GetBacklog() != 3 || !errors.Is(end.err, io.EOF) {
		t.Fatalf("the look saw %v, and ended with %v", look.attached, end.err)
	}
	running.send(acking(held...))
	running.send(acking(running.expect("2#1")...)).expect("3#1")
}

func TestAHalfCloseMakesAcknowledgementsPermanent(t *testing.T) {
	k := newKeeper(t)
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing")})
	k.order("1", "2", "3", "4")
	held := c.expect("1#1", "2#1", "3#1", "4#1")
	c.send(acking(held[0]), acking(held[2])).detach()

	survivor := keeperOn(t, k.disk.afterPowerLoss()).attach(byName("billing"))
	if got := []uint64{survivor.next().GetSequence(), survivor.next().GetSequence()}; got[0] != held[1] || got[1] != held[3] {
		t.Errorf("of %v, %v came again", held, got)
	}
	survivor.detach()
}

func TestANackOrATimeoutBringsAMessageBack(t *testing.T) {
	k := newKeeper(t)
	impatient := onOrders("impatient")
	impatient.AckTimeout = durationpb.New(20 * time.Millisecond)
	silent, c := k.attach(&pubsubv1.Attach{Durable: impatient}), k.attach(&pubsubv1.Attach{Durable: onOrders("billing")})
	k.order("1")
	silent.expect("1#1", "1#2")
	silent.cancel()

	k.order("2")
	held := c.expect("1#1", "2#1")
	c.send(nacking(&durationpb.Duration{Seconds: 1 << 40}, held[0]), nacking(nil, held[1])).expect("2#2")
	c.detach()
}

func TestTheLargestMessageOfTheLongestNameBecomesADeadLetterWhole(t *testing.T) {
	k := newKeeper(t)
	name, channel := filler(1024), filler(1023)+"c"
	sent := &pubsubv1.PublishRequest{Channel: channel, Payload: []byte(filler(1 << 20)), Headers: map[string]string{}}
	for _, key := range numbered("key%03d", 64) {
		sent.Headers[key] = filler(16<<10/64 - len(key))
	}
	c := k.attach(&pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: name, Channels: []string{channel}, MaxFailures: 2}, MaxInFlight: 1})
	must(k.Publish(k.ctx, sent))
	sequence := c.next().GetSequence()
	c.send(nacking(durationpb.New(1), sequence)).next()
	c.send(nacking(nil, sequence)).detach()
	k.await(func(s *pubsubv1.DurableStatus) bool { return s.GetBacklog() == 0 })

	headers := map[string]string{
		durable.HeaderDurable: name, durable.HeaderSequence: strconv.FormatUint(sequence, 10),
		durable.HeaderFailures: "2", durable.HeaderReason: "nack",
	}
	maps.Copy(headers, sent.GetHeaders())
	got := k.attach(byName(name + ".dead")).next().GetMessage()
	if !proto.Equal(got, &pubsubv1.Message{Channel: channel, Payload: sent.GetPayload(), Headers: headers}) {
		t.Errorf("the dead letter has %d bytes and %d headers", len(got.GetPayload()), len(got.GetHeaders()))
	}
	must(k.DeleteDurable(k.ctx, &pubsubv1.DeleteDurableRequest{Name: name + ".dead"}))
}

func TestAConsumerIsToldHowManyOldMessagesWereDropped(t *testing.T) {
	k := newKeeper(t)
	lossy := onOrders("lossy")
	lossy.MaxBytes, lossy.DropOldest = 3500, true
	k.put(lossy)
	for i := range 10 {
		k.order(filler(1000) + strconv.Itoa(i))
	}
	k.look("lossy").end()
	c := k.attach(byName("lossy"))
	if c.expect(filler(1000)+"7#1", filler(1000)+"8#1", filler(1000)+"9#1"); c.dropped != 7 {
		t.Errorf("told of %d dropped, want 7", c.dropped)
	}
}

func TestAConsumerMayAskForText(t *testing.T) {
	k := newKeeper(t)
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing"), Text: true})
	k.order("é", "\xff")
	for _, want := range []*pubsubv1.Message{{Channel: "orders", Text: "é"}, {Channel: "orders", Payload: []byte("\xff")}} {
		if got := c.next().GetMessage(); !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestShutdownEndsConsumersAndKeepsTheirAcknowledgements(t *testing.T) {
	k := newKeeper(t)
	unattached := k.consume()
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: 1})
	k.order("1", "2")
	held := c.send(acking(c.expect("1#1")...)).expect("2#1")

	if err := k.server.Shutdown(k.ctx); err != nil {
		t.Fatal(err)
	}
	c.end().is(codes.Unavailable, shuttingDown)
	unattached.end().is(codes.Unavailable, shuttingDown)
	if got := keeperOn(t, k.disk.afterPowerLoss()).attach(byName("billing")).next(); got.GetSequence() != held[0] {
		t.Errorf("after the restart came %v", got)
	}
}

func TestShutdownCountsTheAttemptOfAConsumerThatHasYetToAnswer(t *testing.T) {
	k := newKeeper(t)
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing")})
	k.order("1")
	c.expect("1#1")
	if err := k.server.Shutdown(k.ctx); err != nil {
		t.Fatal(err)
	}
	keeperOn(t, k.disk.afterPowerLoss()).attach(byName("billing")).expect("1#2")
}

func TestShutdownTellsAConsumerWhileItsAcknowledgementsWaitForTheDisk(t *testing.T) {
	k := newKeeper(t)
	c := k.attach(&pubsubv1.Attach{Durable: onOrders("billing"), MaxInFlight: 1})
	k.order("1", "2")
	held := c.expect("1#1")
	release := k.disk.hold(t)
	c.send(acking(held...)).expect("2#1")

	stopped := make(chan error, 1)
	go func() { stopped <- k.server.Shutdown(k.ctx) }()
	c.end().is(codes.Unavailable, shuttingDown)
	release()
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
}

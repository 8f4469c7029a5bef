package server_test

import (
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

func (k *keeper) tryPut(d *pubsubv1.Durable) ending {
	return k.invoke(pubsubv1.Durables_PutDurable_FullMethodName, &pubsubv1.PutDurableRequest{Durable: d})
}

func (k *keeper) tryDelete(name string) ending {
	return k.invoke(pubsubv1.Durables_DeleteDurable_FullMethodName, &pubsubv1.DeleteDurableRequest{Name: name})
}

func (k *keeper) visibleDurables() (names []string) {
	for _, status := range must(k.ListDurables(k.ctx, &pubsubv1.ListDurablesRequest{})).GetDurables() {
		names = append(names, status.GetDurable().GetName())
	}
	return names
}

// getsNothing expects the stream to end with no further delivery.
func (c *consumer) getsNothing() ending {
	c.t.Helper()
	deliveries, end := c.rest()
	if deliveries > 0 {
		c.t.Errorf("got %d deliveries", deliveries)
	}
	return end
}

func TestCreatingADurableNeedsManageByEitherRoute(t *testing.T) {
	k := newKeeper(t, grants{
		"worker": `consume: [billing], subscribe: [orders]`,
		"owner":  `consume: [billing], manage: [billing], subscribe: [orders]`,
		"deploy": `manage: [billing], subscribe: [orders]`,
	}.apply)
	creating := &pubsubv1.Attach{Durable: onOrders("billing")}
	k.as("worker").tryPut(onOrders("billing")).isDenied("billing")
	k.as("worker").consume(attaching(creating)).end().isDenied("billing")
	k.as("deploy").consume(attaching(creating)).end().isDenied("consume")
	wantPrinted(t, k.as("root").visibleDurables(), "[]")

	k.as("owner").attach(creating).detach()
	k.as("root").order("first")
	k.as("worker").attach(creating).expect("first#1")
	k.as("worker").tryDelete("billing").isDenied("billing")
}

func TestADurableNeedsEveryOneOfItsChannelsAndPatterns(t *testing.T) {
	k := newKeeper(t, grants{"clerk": `consume: ["*"], manage: ["*"], subscribe: [orders, "news.*"]`}.apply)
	root, clerk := k.as("root"), k.as("clerk")
	for _, d := range []*pubsubv1.Durable{
		{Name: "by-channel", Channels: []string{"orders", "vault"}},
		{Name: "by-pattern", Channels: []string{"orders"}, Patterns: []string{"news.*", "*"}},
	} {
		clerk.tryPut(d).isDenied()
		clerk.consume(attaching(&pubsubv1.Attach{Durable: d})).getsNothing().isDenied()
		root.put(d)
		rightful := root.attach(&pubsubv1.Attach{Durable: d, Consumer: "only"})
		clerk.consume(attaching(&pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: d.GetName()}, Consumer: "only"})).getsNothing().isDenied()
		// A conflict would name the channels.
		clerk.consume(attaching(&pubsubv1.Attach{Durable: onOrders(d.GetName())})).getsNothing().isDenied()
		clerk.tryPut(onOrders(d.GetName())).isDenied()
		clerk.tryDelete(d.GetName()).isDenied()
		root.publish("vault", "secret", 0)
		rightful.expect("secret#1")
	}
	clerk.put(&pubsubv1.Durable{Name: "readable", Patterns: []string{"news.e*"}})
	wantPrinted(t, clerk.visibleDurables(), "[readable]")
}

func TestADeniedMessageIsNotStored(t *testing.T) {
	k := newKeeper(t, grants{"shop": `publish: [orders]`}.apply)
	k.as("root").put(&pubsubv1.Durable{Name: "all", Patterns: []string{"*"}})
	wantPrinted(t, outcomesOf(k.as("shop").batch(message("vault", "forged"), message("orders", "real"))), "DENIED 0")
	k.as("root").wantBacklog("all", 1)
	k.as("root").attach(byName("all")).expect("real#1")
}

func TestChangingADurablesChannelsLeaksNeitherOldNorNewMessages(t *testing.T) {
	k := newKeeper(t, grants{"clerk": `consume: ["*"], subscribe: [orders]`}.apply)
	root, clerk := k.as("root"), k.as("clerk")
	root.put(&pubsubv1.Durable{Name: "narrowed", Channels: []string{"vault"}})
	root.put(onOrders("widened"))
	attached := clerk.attach(byName("widened"))
	root.put(&pubsubv1.Durable{Name: "widened", Channels: []string{"orders", "vault"}})
	root.publish("vault", "secret", 0)
	root.put(onOrders("narrowed"))

	attached.getsNothing().isDenied("widened")
	clerk.consume(attaching(byName("narrowed"))).getsNothing().isDenied("narrowed")
	root.wantBacklog("narrowed", 1)
	root.wantBacklog("widened", 1)
}

// bury has one message from a channel end in the dead-letter queue of a new durable.
func (k *keeper) bury(name, channel string) {
	k.put(&pubsubv1.Durable{Name: name, Channels: []string{channel}, MaxFailures: 1})
	k.publish(channel, "poison", 0)
	c := k.attach(byName(name))
	c.send(nacking(durationpb.New(1), c.expect("poison#1")...)).detach()
}

func TestADeadLetterQueueGivesOnlyWhatTheUserMayRead(t *testing.T) {
	k := newKeeper(t, grants{"clerk": `consume: [billing, audit], subscribe: [orders]`, "sweeper": `consume: [billing.dead], subscribe: [orders]`}.apply)
	root, clerk := k.as("root"), k.as("clerk")
	root.bury("billing", "orders")
	root.bury("audit", "vault")

	clerk.attach(byName("billing.dead")).expect("poison#1")
	k.as("sweeper").attach(byName("billing.dead"))
	k.as("sweeper").consume(attaching(byName("billing"))).getsNothing().isDenied()
	clerk.consume(attaching(byName("audit.dead"))).getsNothing().isDenied()
	wantPrinted(t, clerk.visibleDurables(), "[billing billing.dead]")
	// The queue outlives its durable, and with it the record of its channels.
	must(root.DeleteDurable(root.ctx, &pubsubv1.DeleteDurableRequest{Name: "audit"}))
	clerk.consume(attaching(byName("audit.dead"))).getsNothing().isDenied()
	root.attach(byName("audit.dead")).expect("poison#1")
}

func TestAReloadEndsExactlyTheConsumersThatLostARight(t *testing.T) {
	const before = `consume: ["*"], subscribe: [orders]`
	k := newKeeper(t, grants{"same": before, "blinded": before, "barred": before, "removed": before}.apply)
	consumers := map[string]*consumer{}
	for _, user := range []string{"same", "blinded", "barred", "removed"} {
		k.as("root").put(onOrders(user))
		consumers[user] = k.as(user).attach(byName(user))
	}
	grants{"same": before, "blinded": `consume: ["*"]`, "barred": `subscribe: [orders]`}.reload(t, k.server)
	consumers["blinded"].getsNothing().isDenied("blinded")
	consumers["barred"].getsNothing().isDenied("barred")
	consumers["removed"].getsNothing().isUnauthenticated()
	k.as("root").order("after")
	consumers["same"].expect("after#1")
}

package cluster

import "context"

// A Network is what a cluster runs on.
type Network interface {
	// Join makes a member under an id that has never been used. The member is
	// visible to every other that has joined, or will, before it is removed.
	Join(ctx context.Context, id string) (Member, error)
}

// A Member is one node's place in a network, held on a lease.
type Member interface {
	// Run keeps the lease and reports events, until ctx ends or the membership is
	// lost, and returns the cause. A report may still be under way when it does.
	Run(ctx context.Context, events Events) error
	// Leased reports whether the lease is unexpired by this node's clock. Nobody
	// sees the member removed before that is false, except through Leave.
	Leased() bool
	// Evicting reports whether a member that died would now be removed promptly. The
	// membership is lost if this stays false for long.
	Evicting() bool
	// Send copies a packet of at most MaxPacket bytes on its way to a member. It may
	// be lost, but is not overtaken by a later one.
	Send(to string, packet []byte) error
	// MaxPacket is the size of the largest packet.
	MaxPacket() int
	// Leave removes the member, as far as the network can still be reached. No event
	// is reported once it returns.
	Leave()
}

// Events receives what a network reports. Each method is called by one goroutine
// at a time, and does not block.
type Events interface {
	// Members gives the ids of all other members: at the start, and on each change.
	Members(ids []string)
	// Receive hands over a packet.
	Receive(packet []byte)
}

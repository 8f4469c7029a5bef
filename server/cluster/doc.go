// Package cluster joins the hubs of several nodes, so that together they answer as
// one does. A [Network] carries its packets and says who is a member; this package
// holds no election and spreads no rumour.
//
// # Routes
//
// Each node tells every other how many subscribers it has on each topic, so each
// has the whole table. A confirmation is held back until all have applied the
// change that it confirms, which makes it a barrier across nodes. Listings and
// counts are read from the table. A subscriber gets nothing that was sent to its node
// before the sender knew of its topic there, since a gap might follow.
//
// # Publishing
//
// The node that takes a batch matches it, picks one node for each group, and calls
// only the nodes that want some of it. They deliver and reply with their counts,
// and then the batch is acknowledged. One publisher's calls are delivered in order,
// in a lane of their own, so that pacing one publisher holds up no other.
//
// Calls travel on a link, which numbers packets and sends again what goes missing.
//
// # Failure
//
// A [Term] is one unbroken membership. The network removes a member only after
// that member's lease has run out by its own clock. So by the time others stop
// waiting for a node, and acknowledge publishes without it, [Term.Check] fails
// there; and nothing is delivered or acknowledged without that check. The node
// ends its streams, and joins again under a new identity.
package cluster

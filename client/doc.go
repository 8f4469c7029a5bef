// Package client is the Go client of the pubsub service.
//
// One [Client] serves a whole program. [Client.Publish] waits for each message's
// outcome and a [Publisher] does not. A [Subscription] is read in a loop, and a
// [Mux] calls a handler for each channel or pattern. [Client.Consume] reads a
// [Durable], which keeps messages while nobody is listening.
//
// # Order
//
// Messages arrive in the order of their Publish calls, if each returned before
// the next began, or of their Send calls on one Publisher.
//
// # Loss
//
// A subscription that loses its stream reconnects and subscribes again. It then
// reports [ErrGap], at the place where messages may be missing. Nothing is lost
// without that report or a final error. A publish is never sent twice: after
// [ReasonUnavailable] or a context's error, its outcome is unknown.
//
// # Ownership
//
// Publishing copies the message. A received message belongs to the caller for
// good, but shares one allocation with those that arrived with it: clone its
// payload and names to keep a few messages of many for long.
package client

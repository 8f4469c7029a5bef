// Package hub dispatches messages to subscribers with the semantics of Redis
// Pub/Sub. It does no I/O and starts no goroutine.
//
// A [Publisher] fills mailboxes, and one reader drains each [Subscriber]. A
// mailbox holds bytes, written by the subscriber's [Encoder], so that a message
// is encoded once however many receive it. Programs that want values and not
// bytes use a [Listener].
//
// # Ordering
//
// Channels are spread over stripes, and patterns share one index. A publisher
// holds read locks on its channel's stripe and on the index while it fills
// mailboxes. A subscription changes under the write lock. A subscribe is
// confirmed, through the same mailbox, before that lock is released, and an
// unsubscribe after. So a confirmation is a barrier, and one publisher's messages
// stay in order.
//
// Locks are taken in this order: a subscriber's topics, a stripe, the pattern
// index, the admission of a large run, a mailbox. Nothing waits for a reader
// while it holds one.
//
// # Slow subscribers
//
// A mailbox never drops one message and keeps the next. A publisher waits for a
// subscriber that is behind but still reading, within [Options.SlowGrace]. A
// subscriber that outgrows its buffer is cut: its reader has had a gap-free
// prefix, and gets [ErrSlowConsumer].
package hub

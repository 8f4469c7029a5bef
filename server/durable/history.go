package durable

// A History is what has befallen a message since its first delivery. A store embeds
// it in its own record of the message.
type History struct {
	Attempts, Failures int32
	// Alone marks a message suspected of crashing consumers, which is delivered with
	// nothing else.
	Alone bool
	// Evicted marks one dropped from its queue while held, and lost unless it is acked.
	Evicted bool
}

func (h *History) history() *History { return h }

// Fail counts a failure, and reports whether it makes the message a dead letter.
func (h *History) Fail(settings *Settings, why Failure) (dead bool) {
	h.Failures++
	h.Alone = h.Alone && why == StreamBroken
	return !h.Evicted && settings.MaxFailures > 0 && int(h.Failures) >= settings.MaxFailures
}

// An Ending is the way that a consumer leaves.
type Ending int

// The ways that a consumer leaves.
const (
	// Detached is by its own choice, and no failure. If it has neither acked nor
	// nacked, it was only looking, and counts no attempt either.
	Detached Ending = iota
	// Broken may be because of a message, and is a failure for the oldest that it held.
	Broken
	// Dismissed is by the server, or with its node. It is no failure, but the consumer
	// may have been at work on what it held, so those attempts count.
	Dismissed
)

// Release updates the histories of what a consumer held as it left, oldest first,
// given whether it ever acked or nacked. If it returns true there is one message,
// which the store must fail with [StreamBroken]. Otherwise all are requeued.
//
// The oldest takes the blame for a broken stream, but a consumer that batches its
// acks may have crashed on any of them. So a broken stream sends a message to the
// dead-letter queue only if it held nothing else, and the messages go one at a time
// before the last failure, or as soon as the break repeats.
func Release[E interface{ history() *History }](settings *Settings, held []E, how Ending, answered bool) (fail bool) {
	if how == Detached && !answered { // it was only looking
		for _, e := range held {
			e.history().Attempts--
		}
	}
	if how != Broken || len(held) == 0 {
		return false
	}
	oldest := held[0].history()
	if settings.MaxFailures > 0 && int(oldest.Failures)+1 >= min(2, settings.MaxFailures-1) {
		for _, e := range held {
			e.history().Alone = true
		}
	}
	if len(held) > 1 {
		oldest.Failures++
	}
	return len(held) == 1
}

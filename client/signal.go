package client

import "context"

// A signal wakes the one goroutine that receives from it, now or when it next
// waits. That goroutine then looks for itself at what has changed.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await receives from event, unless ctx ends first.
func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

package broker

import (
	"maps"
	"slices"
	"sync"
)

// A session is work that outlasts a call.
type session interface {
	// recheck says why the current users would not allow the session, if so.
	recheck() *Error
	// end stops the session. It waits for neither the client nor the disk.
	end(cause *Error)
}

type sessions struct {
	mu     sync.Mutex
	open   map[session]struct{}
	lastID uint64
}

// register admits a session. It is added before it is checked, so that whatever
// would end it either sees the session or is seen by it.
func (b *Broker) register(s session) error {
	b.sessions.mu.Lock()
	if b.sessions.open == nil {
		b.sessions.open = map[session]struct{}{}
	}
	b.sessions.open[s] = struct{}{}
	b.sessions.mu.Unlock()

	refusal := b.unavailable()
	if refusal == nil {
		refusal = s.recheck()
	}
	if refusal == nil {
		return nil
	}
	b.sessions.remove(s)
	return refusal
}

// unavailable says why the broker takes no work, if so.
func (b *Broker) unavailable() *Error {
	if b.running.Err() != nil {
		return ErrShuttingDown
	}
	_, err := b.term()
	return err
}

func (b *Broker) endAll(cause *Error) {
	for _, s := range b.sessions.all() {
		s.end(cause)
	}
}

func (s *sessions) remove(ended session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, ended)
}

func (s *sessions) all() []session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

func (s *sessions) newID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	return s.lastID
}

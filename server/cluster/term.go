package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

var errLeaseExpired = errors.New("this node's lease has run out")

// A Term is one unbroken membership of the cluster.
type Term struct {
	node   *Node
	id     string
	member Member

	ctx   context.Context
	end   context.CancelCauseFunc
	tasks sync.WaitGroup

	peers  atomic.Pointer[map[string]*peer]
	met    chan struct{} // closed once the first members are known
	synced atomic.Uint64 // the announcements that every peer has applied
}

func newTerm(ctx context.Context, n *Node, id string, member Member) *Term {
	t := &Term{node: n, id: id, member: member, met: make(chan struct{})}
	t.ctx, t.end = context.WithCancelCause(ctx)
	t.tasks.Go(func() {
		t.end(member.Run(t.ctx, events{t}))
		member.Leave()
	})
	return t
}

// leave ends the term once the others have had this node's replies. The news of its
// removal could overtake them, and messages that were delivered would seem lost.
func (t *Term) leave() {
	ctx, cancel := context.WithTimeout(t.ctx, farewellTimeout)
	defer cancel()
	_ = t.callAll(ctx, recordSync) // a node that does not answer is not worth staying for
	t.end(context.Canceled)
}

func (t *Term) close() {
	t.end(context.Canceled)
	t.tasks.Wait()
	for _, p := range t.node.routes.allPeers() {
		t.node.routes.removePeer(p)
	}
}

// settle waits until this node has the routes of those that joined before it. Those
// that join later wait for this node's in turn.
func (t *Term) settle() error {
	select {
	case <-t.met:
	case <-t.ctx.Done():
	}
	for _, p := range t.node.routes.allPeers() {
		select {
		case <-p.greeted:
		case <-p.ctx.Done():
		}
	}
	if err := t.Check(); err != nil {
		return context.Cause(t.ctx)
	}
	return t.node.config.Refresh(t.ctx)
}

// Check fails unless the node has been a member from the term's start until now.
func (t *Term) Check() error {
	if !t.member.Leased() {
		t.end(errLeaseExpired)
	}
	if t.ctx.Err() == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, context.Cause(t.ctx).Error())
}

// Sync returns once every node knows of this hub's subscriptions so far.
func (t *Term) Sync(ctx context.Context) error {
	announced := t.node.routes.announced.Load()
	if announced == t.synced.Load() {
		return t.Check()
	}
	err := t.callAll(ctx, recordSync)
	if err == nil {
		t.synced.Store(announced)
	}
	return err
}

// Refresh returns once [Config.Refresh] has run on every node.
func (t *Term) Refresh(ctx context.Context) error {
	if err := t.node.config.Refresh(ctx); err != nil {
		return err
	}
	return t.callAll(ctx, recordRefresh)
}

// callAll waits for each peer's reply, which is an error's text, or for its removal.
func (t *Term) callAll(ctx context.Context, kind recordKind) error {
	var calls []*call
	for _, p := range t.node.routes.allPeers() {
		calls = append(calls, p.call(kind))
	}
	for _, c := range calls {
		reply, _, err := c.wait(ctx)
		if err != nil {
			return err
		}
		if len(reply) > 0 {
			return fmt.Errorf("%w: another node failed: %s", ErrUnavailable, reply)
		}
	}
	return t.Check()
}

// AwaitFlights returns once every node knows which of groups' members here are marked
// as leaving, and the messages already on their way have arrived. Those members can
// then unsubscribe and lose nothing.
func (t *Term) AwaitFlights() {
	if t.Sync(t.ctx) == nil {
		t.node.flights.wait()
	}
}

// HandOver passes over every member here, and for good: from now on this node gets a
// group's messages only if no other has a member that is staying.
func (t *Term) HandOver() {
	if t.node.routes.setStopping() {
		t.AwaitFlights()
	}
}

// events is a term as its network sees it.
type events struct{ *Term }

func (t events) Members(ids []string) {
	var known map[string]*peer
	if old := t.peers.Load(); old != nil {
		known = *old
	} else {
		defer close(t.met)
	}
	logger := t.node.config.Logger
	peers := map[string]*peer{}
	for _, id := range ids {
		if peers[id] = known[id]; peers[id] == nil {
			peers[id] = newPeer(t.Term, id)
			t.node.routes.addPeer(peers[id])
			logger.Info("met a node", "node", id)
		}
	}
	t.peers.Store(&peers)
	for id, p := range known {
		if !slices.Contains(ids, id) {
			t.node.routes.removePeer(p)
			logger.Info("a node has gone", "node", id)
		}
	}
}

// Receive drops a stranger's packet: if it is a member, it will send it again.
func (t events) Receive(packet []byte) {
	peers := t.peers.Load()
	if peers == nil || len(packet) < headerSize {
		return
	}
	if p := (*peers)[string(packet[:idLength])]; p != nil {
		if err := p.receive(packet); err != nil {
			t.end(fmt.Errorf("node %s: %w", p.id, err))
		}
	}
}

// flights tracks the batches that have messages for this hub's groups.
type flights struct {
	waiting sync.Mutex

	mu      sync.Mutex
	current *sync.WaitGroup
}

func (f *flights) begin() (land func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil {
		f.current = new(sync.WaitGroup)
	}
	f.current.Add(1)
	return f.current.Done
}

// wait returns once those that have begun have landed.
func (f *flights) wait() {
	f.waiting.Lock()
	defer f.waiting.Unlock()
	f.mu.Lock()
	begun := f.current
	f.current = nil
	f.mu.Unlock()
	if begun != nil {
		begun.Wait()
	}
}

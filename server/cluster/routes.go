package cluster

import (
	"iter"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub"
)

// routes keeps the table the same on every node: it announces this hub's changes and
// learns the others'. Its lock comes after the hub's and before a link's.
type routes struct {
	announced atomic.Uint64 // the number of the last announcement
	newest    atomic.Uint64 // the highest of any [route.since]

	mu    sync.RWMutex
	table table
	peers []*peer // replaced, never changed
	// The local members of each group that should be passed over.
	lagging, leaving map[hub.Topic]int
	stopping         bool
}

// announce is the hub's observer.
func (r *routes) announce(topic hub.Topic, subscribers, leaving int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leaving == nil {
		r.leaving = map[hub.Topic]int{}
	}
	if leaving > 0 {
		r.leaving[topic] = leaving
	} else {
		delete(r.leaving, topic)
	}
	r.announceLocked(topic, subscribers)
}

func (r *routes) announceLocked(topic hub.Topic, subscribers int) {
	staying := subscribers - r.leaving[topic]
	s := standing{subscribers, rankLeaving, subscribers}
	if ready := staying - r.lagging[topic]; ready > 0 {
		s.rank, s.weight = rankReady, ready
	} else if staying > 0 {
		s.rank, s.weight = rankLagging, staying
	}
	if r.stopping && topic.Group != "" {
		s.rank = min(s.rank, rankStopping)
	}
	before := r.table.get(nil, topic)
	if s == before {
		return
	}
	number := r.announced.Load() + 1
	_ = r.table.set(nil, topic, s) // the hub has compiled the pattern already
	if before.subscribers == 0 && topic.Group == "" {
		r.table.route(topic.Kind, topic.Name).since = number
		r.newest.Store(number)
	}
	body := appendInterest(topic, s)
	for _, p := range r.peers {
		p.write(recordInterest, number, body)
	}
	r.announced.Store(number)
}

// heldSince reports whether this hub has had subscribers on a topic ever since an
// announcement. A frame that was made without knowing of them must pass them by:
// the origin may have left out the messages that came next.
func (r *routes) heldSince(topic hub.Topic, announcement uint64) bool {
	if announcement >= r.newest.Load() {
		return true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	route := r.table.route(topic.Kind, topic.Name)
	return route != nil && route.since <= announcement
}

// reconsider announces a change in who should be passed over.
func (r *routes) reconsider(topic hub.Topic) {
	r.announceLocked(topic, r.table.get(nil, topic).subscribers)
}

func (r *routes) setLagging(lagging map[hub.Topic]int) {
	r.mu.RLock()
	same := maps.Equal(lagging, r.lagging)
	r.mu.RUnlock()
	if same {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.lagging
	r.lagging = lagging
	for _, groups := range []map[hub.Topic]int{before, lagging} {
		for topic := range groups {
			r.reconsider(topic)
		}
	}
}

// setStopping reports whether this node has a member of any group.
func (r *routes) setStopping() (grouped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopping = true
	for _, topic := range r.table.heldBy(nil) {
		if topic.Group != "" {
			grouped = true
			r.reconsider(topic)
		}
	}
	return grouped
}

func appendInterest(topic hub.Topic, s standing) []byte {
	return appendNumbers(appendTopic(nil, topic), s.subscribers, s.rank, s.weight)
}

// learn applies a peer's announcement.
func (r *routes) learn(p *peer, number uint64, body []byte) error {
	in := reader{rest: body}
	topic := in.topic()
	s := standing{subscribers: in.upTo(math.MaxInt32), rank: in.upTo(rankReady), weight: in.upTo(math.MaxInt32)}
	if in.err != nil || s.subscribers > 0 && s.weight == 0 {
		return errMalformed
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil
	}
	p.learned.Store(number)
	return r.table.set(p, topic, s)
}

// addPeer tells a peer all that has been announced, and includes it from then on.
func (r *routes) addPeer(p *peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, topic := range r.table.heldBy(nil) {
		p.write(recordInterest, 0, appendInterest(topic, r.table.get(nil, topic)))
	}
	p.write(recordGreeting, r.announced.Load())
	r.peers = append(slices.Clone(r.peers), p)
}

func (r *routes) removePeer(p *peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.remove()
	r.peers = slices.DeleteFunc(slices.Clone(r.peers), func(other *peer) bool { return other == p })
	for _, topic := range r.table.heldBy(p) {
		_ = r.table.set(p, topic, standing{}) // it is there, and so needs no compiling
	}
}

func (r *routes) allPeers() []*peer {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.peers
}

// Names is [hub.Hub.Names] for the whole cluster.
func (t *Term) Names(kind hub.Kind) iter.Seq2[string, int] {
	r := &t.node.routes
	r.mu.RLock()
	defer r.mu.RUnlock()
	names := map[string]int{}
	for route := range r.table.all(kind) {
		names[route.plain.topic.Name] = route.subscribers()
	}
	return maps.All(names)
}

// CountSubscribers is [hub.Hub.CountSubscribers] for the whole cluster.
func (t *Term) CountSubscribers(channel string) int {
	r := &t.node.routes
	r.mu.RLock()
	defer r.mu.RUnlock()
	if route := r.table.route(hub.Channel, channel); route != nil {
		return route.subscribers()
	}
	return 0
}

// CountPatterns is [hub.Hub.CountPatterns] for the whole cluster.
func (t *Term) CountPatterns() int {
	r := &t.node.routes
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.table.patterns.Len()
}

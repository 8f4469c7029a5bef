package hub

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/hub/match"
)

// Defaults for the fields of [Options].
const (
	DefaultBufferBytes      = 32 << 20
	DefaultTotalBufferBytes = 1 << 30
	DefaultSlowGrace        = 5 * time.Second
	DefaultMaxSubscriptions = 100_000
	DefaultMaxAlikePatterns = 1_000
)

// Options are a hub's limits. A zero field takes its default.
type Options struct {
	// BufferBytes is the most that may wait for one subscriber.
	BufferBytes int
	// TotalBufferBytes is the memory of all mailboxes together, shared bytes
	// counted once. Past it, the subscriber that is furthest behind is cut.
	TotalBufferBytes int64
	// SlowGrace is the most waiting that one subscriber may cause, and one
	// publisher may suffer, in any minute. If negative, nobody waits.
	SlowGrace time.Duration
	// MaxSubscriptions is the most channels plus patterns of one subscriber.
	MaxSubscriptions int
	// MaxAlikePatterns is the most distinct patterns with the same literal prefix
	// and suffix. The index cannot tell those apart, so a publish tries each.
	// The last tenth is kept for subscribers that hold few patterns. See also
	// [match.NestedFactor] and [match.WeightBytes].
	MaxAlikePatterns int
	// Observe, if set, is told the new number of a topic's subscribers, and how many
	// of them are marked as leaving, before the change is confirmed. It runs under the
	// hub's locks, and must not use the hub.
	Observe func(topic Topic, subscribers, leaving int)
}

const stripeCount = 256

// A Hub connects publishers to subscribers. It is safe for concurrent use.
type Hub struct {
	options  Options
	runBytes int // maxRunBytes, or less if buffers are small
	seed     maphash.Seed
	epoch    time.Time

	// What every publish reads and few change.
	patternCount atomic.Int32
	behind       atomic.Int32 // mailboxes at lagBehind
	overfull     atomic.Bool  // buffered has passed its limit since the last shed

	stripes [stripeCount]stripe

	patternsMu sync.RWMutex
	patterns   match.Index[*audience]

	subscribersMu sync.Mutex
	subscribers   []*Subscriber

	admission admission
	shedding  sync.Mutex
	buffered  atomic.Int64
	paced     atomic.Int64 // nanoseconds
}

type stripe struct {
	mu       sync.RWMutex
	channels match.Table[*audience]

	_ [64]byte // keeps neighbouring locks off each other's cache lines
}

// New returns an empty hub.
func New(options Options) *Hub {
	options.BufferBytes = cmp.Or(options.BufferBytes, DefaultBufferBytes)
	options.TotalBufferBytes = cmp.Or(options.TotalBufferBytes, DefaultTotalBufferBytes)
	options.SlowGrace = cmp.Or(options.SlowGrace, DefaultSlowGrace)
	options.MaxSubscriptions = cmp.Or(options.MaxSubscriptions, DefaultMaxSubscriptions)
	options.MaxAlikePatterns = cmp.Or(options.MaxAlikePatterns, DefaultMaxAlikePatterns)
	// Pacing starts at half a buffer. What is already on its way must fit in the rest.
	headroom := options.BufferBytes / 8
	return &Hub{
		options:   options,
		seed:      maphash.MakeSeed(),
		epoch:     time.Now(),
		runBytes:  min(maxRunBytes, headroom),
		admission: admission{limit: int64(headroom)},
	}
}

func (h *Hub) stripe(channel string) *stripe {
	return &h.stripes[maphash.String(h.seed, channel)%stripeCount]
}

// lockOf returns the lock that guards a name's audience.
func (h *Hub) lockOf(kind Kind, name string) *sync.RWMutex {
	if kind == Pattern {
		return &h.patternsMu
	}
	return &h.stripe(name).mu
}

// findOrAddAudience takes a channel's name, or a pattern's with its compiled form.
// The caller holds the name's lock, and asks for a subscriber with so many patterns.
func (h *Hub) findOrAddAudience(name string, pattern *match.Pattern, patternsHeld int) (*audience, error) {
	if pattern == nil {
		channels := &h.stripe(name).channels
		a, found := channels.Get(name)
		if !found {
			a = newAudience(Channel, name)
			channels.Put(name, a)
		}
		return a, nil
	}
	a, found := h.patterns.Get(name)
	if !found {
		a = newAudience(Pattern, name)
		if err := h.addPattern(pattern, a, patternsHeld); err != nil {
			return nil, err
		}
		h.patternCount.Add(1)
	}
	return a, nil
}

// addPattern keeps the last tenth of the room for alike patterns from any subscriber
// that holds a tenth as many patterns, so that one cannot shut out all the others.
func (h *Hub) addPattern(pattern *match.Pattern, a *audience, patternsHeld int) error {
	limit := h.options.MaxAlikePatterns
	reserved := limit / 10
	if reserved == 0 || patternsHeld < reserved {
		return h.patterns.Add(pattern, a, limit)
	}
	if err := h.patterns.Add(pattern, a, limit-reserved); err != nil {
		return fmt.Errorf("%w, for a subscriber that holds %d patterns or more", err, reserved)
	}
	return nil
}

// removeAudience forgets a name. The caller holds its lock.
func (h *Hub) removeAudience(kind Kind, name string) {
	if kind == Channel {
		h.stripe(name).channels.Delete(name)
		return
	}
	h.patterns.Remove(name)
	h.patternCount.Add(-1)
}

// now reads the monotonic clock.
func (h *Hub) now() time.Duration { return time.Since(h.epoch) }

func (h *Hub) allSubscribers() []*Subscriber {
	h.subscribersMu.Lock()
	defer h.subscribersMu.Unlock()
	return slices.Clone(h.subscribers)
}

func (h *Hub) addSubscriber(s *Subscriber) {
	h.subscribersMu.Lock()
	defer h.subscribersMu.Unlock()
	s.index = len(h.subscribers)
	h.subscribers = append(h.subscribers, s)
}

// removeSubscriber does nothing the second time.
func (h *Hub) removeSubscriber(s *Subscriber) {
	h.subscribersMu.Lock()
	defer h.subscribersMu.Unlock()
	if s.index < 0 {
		return
	}
	h.subscribers[len(h.subscribers)-1].index = s.index
	h.subscribers = swapOut(h.subscribers, s.index)
	s.index = -1
}

// Lagging counts, for each group, the members that it would now pass over.
func (h *Hub) Lagging() map[Topic]int {
	if h.buffered.Load() <= int64(min(trailingBytes, h.options.BufferBytes/2)) {
		return nil
	}
	lagging := map[Topic]int{}
	for _, s := range h.allSubscribers() {
		if s.mailbox.lag.Load() == lagNone {
			continue
		}
		for _, topic := range s.Topics() {
			if topic.Group != "" {
				lagging[topic]++
			}
		}
	}
	return lagging
}

func (h *Hub) observe(place *subscription) {
	if h.options.Observe == nil {
		return
	}
	leaving := 0
	if place.group != nil {
		leaving = place.group.leaving
	}
	h.options.Observe(place.audience.topic(place.groupName()), len(*place.roster()), leaving)
}

// Buffered is the memory that mailboxes hold now, in bytes.
func (h *Hub) Buffered() int64 { return h.buffered.Load() }

// Paced is the time that publishers have spent waiting for subscribers.
func (h *Hub) Paced() time.Duration { return time.Duration(h.paced.Load()) }

package natsnet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/server/cluster"
)

const (
	// blindAfter is how long a bucket may show nothing. It outlasts two elections.
	blindAfter = 20 * time.Second
	// forgetAfter outlasts all that the buckets hold of a member that has gone.
	forgetAfter = 2 * keyTTL
)

var (
	errEvicted = errors.New("another node found this one's lease expired")
	errBlind   = errors.New("JetStream has stopped reporting the nodes' leases")
)

// A sighting is the newest revision of a key in one bucket, and when it was first
// seen here. The revision is zero if the bucket has not shown the key.
type sighting struct {
	revision  uint64
	at        time.Time
	operation jetstream.KeyValueOp
}

// A standing is what the buckets say of one member.
type standing [buckets]sighting

// gone reports whether the member is evicted from every bucket, or has itself said in
// any, with a purge, that it has left.
func (s *standing) gone() bool {
	deleted := 0
	for _, seen := range s {
		switch seen.operation {
		case jetstream.KeyValuePurge:
			return true
		case jetstream.KeyValueDelete:
			deleted++
		case jetstream.KeyValuePut:
		}
	}
	return deleted == buckets
}

// quiet returns how long it is since any bucket showed a renewal. Until one has, or
// once all have deleted the key, it counts from the last news of any kind.
func (s *standing) quiet() time.Duration {
	var renewed, changed time.Time
	for _, seen := range s {
		if seen.at.After(changed) {
			changed = seen.at
		}
		if seen.operation == jetstream.KeyValuePut && seen.at.After(renewed) {
			renewed = seen.at
		}
	}
	if renewed.IsZero() {
		return time.Since(changed)
	}
	return time.Since(renewed)
}

// lag returns how long it is since the slowest bucket showed anything.
func (s *standing) lag() (longest time.Duration) {
	for _, seen := range s {
		longest = max(longest, time.Since(seen.at))
	}
	return longest
}

// A roster is the standing of every member, by id.
type roster map[string]*standing

func (r roster) add(id string) *standing {
	s, now := new(standing), time.Now()
	for i := range s {
		s[i].at = now
	}
	r[id] = s
	return s
}

// sight records an entry, and reports whether a member came or went.
func (r roster) sight(u update) bool {
	s, known := r[u.entry.Key()]
	if !known {
		s = r.add(u.entry.Key())
	}
	if s.gone() || u.entry.Revision() <= s[u.bucket].revision {
		return false
	}
	s[u.bucket] = sighting{u.entry.Revision(), time.Now(), u.entry.Operation()}
	return !known || s.gone()
}

// dropRemnants removes, from a first and complete listing, those that one bucket has
// deleted and the other has since forgotten. Any that had yet to write to the other
// will find this member there, and cannot start without it.
func (r roster) dropRemnants() {
	for _, s := range r {
		if !slices.ContainsFunc(s[:], func(seen sighting) bool { return seen.revision > 0 && seen.operation == jetstream.KeyValuePut }) {
			s[0].operation = jetstream.KeyValuePurge
		}
	}
}

func (r roster) others(self string) (ids []string) {
	for id, s := range r {
		if id != self && !s.gone() {
			ids = append(ids, id)
		}
	}
	return ids
}

// follow reports the other members, and evicts those whose leases have run out.
func (m *member) follow(ctx context.Context, events cluster.Events, updates <-chan update) error {
	members := roster{}
	self := members.add(m.id)
	var listed [buckets]bool
	var reported bool
	for ticks := time.Tick(checkEvery); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-m.failed:
			return err
		case <-ticks:
			if self.lag() > blindAfter {
				return errBlind
			}
			m.check(ctx, members)
		case u := <-updates:
			listed[u.bucket] = listed[u.bucket] || u.entry == nil
			changed := u.entry != nil && members.sight(u)
			// A copy of a bucket that shows this member shows all that came before.
			complete := time.Now().After(m.network.notBefore)
			for i, seen := range self {
				if seen.operation != jetstream.KeyValuePut {
					return errEvicted
				}
				// A renewal may have been written although its answer was lost.
				m.leases[i].advance(seen.revision)
				complete = complete && listed[i] && seen.revision > 0
			}
			if complete && !reported {
				members.dropRemnants()
			}
			if complete && (changed || !reported) {
				reported = true
				events.Members(members.others(m.id))
			}
		}
	}
}

// check evicts the members that are due. It does so only while every bucket shows
// this member's own renewals, or one that is alive in the other might look dead.
func (m *member) check(ctx context.Context, members roster) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sighted := members[m.id].lag() < rewatchAfter
	m.blind.Store(!sighted)
	first := true
	for id, s := range members {
		switch {
		case id == m.id:
		case s.gone():
			if s.quiet() > forgetAfter {
				delete(members, id)
			}
		case sighted && s.quiet() > evictAfter:
			_ = inEachBucket(func(i int) error {
				if s[i].operation == jetstream.KeyValuePut {
					evict(ctx, m.leases[i].bucket, id, s[i].revision)
				}
				return nil
			})
		default:
			first = first && m.id < id
		}
	}
	m.first.Store(first)
}

func (m *member) Evicting() bool { return !m.blind.Load() }

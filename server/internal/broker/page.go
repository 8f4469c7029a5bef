package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pubsub/pubsub/hub/match"
	"github.com/pubsub/pubsub/server/auth"
)

const (
	defaultPageSize = 1000
	// maxPageBytes bounds what a client holds up by asking and never reading.
	maxPageBytes = 256 << 10
)

// A Page selects part of a sorted listing.
type Page struct {
	// Pattern is a glob on the names; empty means all.
	Pattern string
	// Size is the most entries; a default if zero.
	Size int
	// Token is from the previous page.
	Token string
}

// A cursor is a page, checked and decoded.
type cursor struct {
	pattern  string
	matches  func(name string) bool
	size     int
	snapshot string // the id of the one that earlier pages came from
	after    string // the key of the last entry so far
}

var errPageToken = Errorf(Invalid, "the page token is not from an earlier page")

func (p Page) cursor() (*cursor, error) {
	c := &cursor{pattern: p.Pattern, matches: func(string) bool { return true }, size: cmp.Or(p.Size, defaultPageSize)}
	if p.Size < 0 {
		return nil, Errorf(Invalid, "the page size %d is negative", p.Size)
	}
	if err := CheckLabel("pattern name", p.Pattern); err != nil {
		return nil, err
	}
	if p.Pattern != "" {
		pattern, err := match.Compile(p.Pattern)
		if err != nil {
			return nil, err
		}
		c.matches = pattern.Match
	}
	if p.Token != "" {
		token, err := base64.RawURLEncoding.DecodeString(p.Token)
		var found bool
		if c.snapshot, c.after, found = strings.Cut(string(token), ":"); err != nil || !found {
			return nil, errPageToken
		}
	}
	return c, nil
}

// fit counts the first of entries that fill a page. measure gives an entry's size
// in a response.
func fit[T any](c *cursor, entries []T, measure func(*T) int) int {
	size := 0
	for i := range entries {
		if size += measure(&entries[i]); i == c.size || i > 0 && size > maxPageBytes {
			return i
		}
	}
	return len(entries)
}

// tokenAfter continues the listing after the entry with the given key.
func (c *cursor) tokenAfter(key string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(c.snapshot + ":" + key))
}

// A listing's later pages come from a snapshot, so that they neither sort again nor
// see another order. The newest few are kept, for a while.
const (
	maxSnapshots = 8
	snapshotLife = 30 * time.Second
)

type snapshots[T any] struct {
	mu   sync.Mutex
	kept []*snapshot[T]
}

type snapshot[T any] struct {
	id, pattern string
	user        *auth.User // a reload makes new ones, so this stands for its rights too
	entries     []T
}

// find returns the listing that c continues, or nil.
func (s *snapshots[T]) find(c *cursor, user *auth.User) []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.kept {
		if kept.id == c.snapshot && kept.pattern == c.pattern && kept.user == user {
			return kept.entries
		}
	}
	return nil
}

// keep holds a new listing for the pages after c.
func (s *snapshots[T]) keep(c *cursor, user *auth.User, entries []T) {
	id := rand.Text()
	c.snapshot = id
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = slices.Delete(s.kept, 0, max(0, len(s.kept)-maxSnapshots+1))
	s.kept = append(s.kept, &snapshot[T]{id: id, pattern: c.pattern, user: user, entries: entries})
	time.AfterFunc(snapshotLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.kept = slices.DeleteFunc(s.kept, func(kept *snapshot[T]) bool { return kept.id == id })
	})
}

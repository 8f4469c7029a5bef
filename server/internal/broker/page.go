package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"runtime"
	"strings"
	"sync"
	"weak"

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

// cut returns the first of entries that fill a page, and a token if any is left.
// measure gives an entry's size in a response, and key its place in the listing.
func cut[T any](c *cursor, entries []T, measure func(*T) int, key func(*T) string) (page []T, next string) {
	size := 0
	for i := range entries {
		if size += measure(&entries[i]); i == c.size || i > 0 && size > maxPageBytes {
			return entries[:i], base64.RawURLEncoding.EncodeToString([]byte(c.snapshot + ":" + key(&entries[i-1])))
		}
	}
	return entries, ""
}

// snapshots keeps sorted listings for their later pages, which would otherwise
// each sort again. The garbage collector may take one at any time.
type snapshots[T any] struct {
	byID sync.Map // of weak pointers
}

type snapshot[T any] struct {
	pattern string
	user    *auth.User // a reload makes new ones, so this stands for its rights too
	entries []T
}

// get returns the listing that c continues, or else a new one from list.
func (s *snapshots[T]) get(c *cursor, user *auth.User, list func() []T) []T {
	if pointer, ok := s.byID.Load(c.snapshot); ok {
		if kept := pointer.(weak.Pointer[snapshot[T]]).Value(); kept != nil && kept.pattern == c.pattern && kept.user == user {
			return kept.entries
		}
	}
	fresh := &snapshot[T]{pattern: c.pattern, user: user, entries: list()}
	c.snapshot = rand.Text()
	s.byID.Store(c.snapshot, weak.Make(fresh))
	runtime.AddCleanup(fresh, func(id string) { s.byID.Delete(id) }, c.snapshot)
	return fresh.entries
}

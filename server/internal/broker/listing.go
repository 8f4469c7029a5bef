package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"runtime"
	"slices"
	"strings"
	"weak"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
)

const (
	defaultPageSize = 1000
	// maxPageBytes keeps a page well within a default gRPC client's 4 MiB.
	maxPageBytes = 3 << 20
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
	matches func(name string) bool
	size    int
	listing string
	after   string
}

func (p Page) cursor() (cursor, error) {
	c := cursor{matches: func(string) bool { return true }, size: cmp.Or(p.Size, defaultPageSize)}
	if p.Size < 0 {
		return c, Errorf(Invalid, "the page size %d is negative", p.Size)
	}
	if err := CheckLabel("pattern", p.Pattern); err != nil {
		return c, err
	}
	if p.Pattern != "" {
		pattern, err := match.Compile(p.Pattern)
		if err != nil {
			return c, err
		}
		c.matches = pattern.Match
	}
	if p.Token != "" {
		token, err := base64.RawURLEncoding.DecodeString(p.Token)
		var found bool
		if c.listing, c.after, found = strings.Cut(string(token), ":"); err != nil || !found {
			return c, Errorf(Invalid, "the page token is not from an earlier page")
		}
	}
	return c, nil
}

func (c cursor) tokenAfter(name string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(c.listing + ":" + name))
}

// A listing is the sorted channels that one first page found. Its later pages
// reuse it, if the garbage collector has left it, and so do not sort again.
type listing struct {
	pattern  string
	channels []string
}

func (b *Broker) listing(c *cursor, pattern string) *listing {
	if kept, ok := b.listings.Load(c.listing); ok {
		if l := kept.(weak.Pointer[listing]).Value(); l != nil && l.pattern == pattern {
			return l
		}
	}
	l := &listing{pattern: pattern, channels: b.matchingChannels(c.matches)}
	slices.Sort(l.channels)
	c.listing = rand.Text()
	b.listings.Store(c.listing, weak.Make(l))
	runtime.AddCleanup(l, func(id string) { b.listings.Delete(id) }, c.listing)
	return l
}

func (b *Broker) matchingChannels(matches func(string) bool) (channels []string) {
	for channel := range b.hub.Names(hub.Channel) {
		if matches(channel) {
			channels = append(channels, channel)
		}
	}
	return channels
}

// ListChannels returns one page of the channels that have a subscriber, and the
// token of the next page if there is one.
func (b *Broker) ListChannels(page Page) (channels []string, next string, err error) {
	c, err := page.cursor()
	if err != nil {
		return nil, "", err
	}
	all := b.listing(&c, page.Pattern).channels
	start, _ := slices.BinarySearch(all, c.after+"\x00")
	size := 0
	for _, channel := range all[start:] {
		if size += len(channel) + 3; len(channels) == c.size || size > maxPageBytes {
			return channels, c.tokenAfter(channels[len(channels)-1]), nil
		}
		channels = append(channels, channel)
	}
	return channels, "", nil
}

// MaxCountedChannels is the most that one call may count.
const MaxCountedChannels = 1000

// CountSubscribers counts each channel's subscribers, patterns left aside.
func (b *Broker) CountSubscribers(channels []string) ([]int, error) {
	if len(channels) > MaxCountedChannels {
		return nil, Errorf(TooLarge, "%d channels to count; the limit is %d", len(channels), MaxCountedChannels)
	}
	counts := make([]int, len(channels))
	for i, channel := range channels {
		if err := checkName("channel", channel); err != nil {
			return nil, err
		}
		counts[i] = b.hub.CountSubscribers(channel)
	}
	return counts, nil
}

// CountPatterns counts the distinct patterns in use.
func (b *Broker) CountPatterns() int { return b.hub.CountPatterns() }

package auth

import (
	"strings"

	"github.com/pubsub/pubsub/hub/match"
)

// A Right is something that a user may do with a name. None implies another.
type Right uint8

// The rights, and what their names name.
const (
	Publish   Right = iota // to a channel
	Subscribe              // to a channel, by any route, and see it in listings
	Group                  // join a group
	Consume                // read from a durable, and see it in listings
	Manage                 // create, change or delete a durable
)

var rightKeys = [...]string{Publish: "publish", Subscribe: "subscribe", Group: "group", Consume: "consume", Manage: "manage"}

// String returns the key that grants the right in the users file.
func (r Right) String() string { return rightKeys[r] }

// deadSuffix turns a durable's name into that of its dead-letter queue.
const deadSuffix = ".dead"

// A User is one entry of the users file. It is safe for concurrent use. A nil
// *User, the caller on a server without users, may do everything.
type User struct {
	name      string
	admin     bool
	grants    [len(rightKeys)]grants
	allowance *allowance // nil without a publish rate
}

// Name returns the user's name, which is empty for a nil user.
func (u *User) Name() string {
	if u == nil {
		return ""
	}
	return u.name
}

// Admin reports whether the user may inspect the server. It implies no [Right].
func (u *User) Admin() bool { return u == nil || u.admin }

// May reports whether the user has the right to name. A right to a durable
// extends to its dead-letter queue. May does not allocate.
func (u *User) May(right Right, name string) bool {
	if u == nil {
		return true
	}
	granted := &u.grants[right]
	if granted.cover(name) {
		return true
	}
	if right == Consume || right == Manage {
		durable, isDeadLetterQueue := strings.CutSuffix(name, deadSuffix)
		return isDeadLetterQueue && granted.cover(durable)
	}
	return false
}

// MaySubscribePattern reports whether the pattern's literal prefix starts with
// a granted prefix, so that it can match only channels that the user may read.
// A pattern without a wildcard counts as the one name that it matches.
func (u *User) MaySubscribePattern(p *match.Pattern) bool {
	if u == nil {
		return true
	}
	granted, prefix := &u.grants[Subscribe], p.Prefix()
	return granted.coverAllUnder(prefix) || granted.cover(prefix) && isLiteral(p)
}

// isLiteral reports whether p has no wildcard. Only stars can follow the prefix
// of a pattern that matches that prefix, and they would match one more byte.
func isLiteral(p *match.Pattern) bool {
	return p.Match(p.Prefix()) && !p.Match(p.Prefix()+".")
}

// TakePublishes counts up to n messages against the user's publish rate, which
// all of the user's connections share, and returns how many fit. It never waits.
func (u *User) TakePublishes(n int) (granted int) {
	if u == nil || u.allowance == nil {
		return n
	}
	return u.allowance.take(n)
}

// PublishLimit names the user's publish rate for a message, as in "100 messages
// a second, in bursts of up to 500".
func (u *User) PublishLimit() string {
	if u == nil || u.allowance == nil {
		return "unlimited"
	}
	return u.allowance.String()
}

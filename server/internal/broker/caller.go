package broker

import (
	"crypto/tls"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
	"github.com/pubsub/pubsub/server/auth"
)

// A Caller is someone who has shown credentials. Their rights are always those of
// the broker's current users. It is safe for concurrent use.
type Caller struct {
	broker   *Broker
	identity atomic.Pointer[identity] // never nil
}

// An identity is some credentials, and whom some users took them for.
type identity struct {
	credentials auth.Credentials
	users       *auth.Users
	user        *auth.User
}

var anyone = new(identity)

// Open reports whether the broker has no users, and so needs no credentials.
func (b *Broker) Open() bool { return b.users.Load() == nil }

// Authenticate admits the holder of a token or of a TLS client certificate.
// Either may be absent.
func (b *Broker) Authenticate(token string, state *tls.ConnectionState) (*Caller, error) {
	c := &Caller{broker: b}
	if b.Open() {
		c.identity.Store(anyone)
	} else {
		c.identity.Store(&identity{credentials: auth.NewCredentials(token, state)})
	}
	if _, err := c.user(); err != nil {
		return nil, err
	}
	return c, nil
}

// user returns nil, who may do anything, if the broker has no users.
func (c *Caller) user() (*auth.User, *Error) {
	users := c.broker.users.Load()
	if users == nil {
		return nil, nil
	}
	known := c.identity.Load()
	if known.users == users {
		return known.user, nil
	}
	user, err := users.Authenticate(known.credentials)
	if err != nil {
		return nil, Errorf(Unauthenticated, "%v", err)
	}
	c.identity.CompareAndSwap(known, &identity{known.credentials, users, user}) // unless renewed meanwhile
	return user, nil
}

// Renew has c and its sessions go on under the credentials of fresh, so that a
// token can be replaced without ending them. It refuses those of another user.
func (c *Caller) Renew(fresh *Caller) bool {
	renewed := fresh.identity.Load()
	// A name stands for the same grants only within one set of users.
	if user, err := c.user(); err != nil || user != renewed.user {
		return false
	}
	c.identity.Store(renewed)
	return true
}

// Name is the name of the caller's user, or empty if the broker has no users.
func (c *Caller) Name() string { return c.identity.Load().user.Name() }

var deeds = map[auth.Right]string{
	auth.Publish:   "publish to the channel",
	auth.Subscribe: "subscribe to the channel",
	auth.Group:     "join the group",
	auth.Consume:   "consume the durable",
	auth.Manage:    "create, change or delete the durable",
}

func require(user *auth.User, right auth.Right, name string) *Error {
	if user.May(right, name) {
		return nil
	}
	return Errorf(Denied, "user %q may not %s %q", user.Name(), deeds[right], name)
}

// requireTopic refuses a topic that could bring a message from a channel that the
// user may not read.
func requireTopic(user *auth.User, topic hub.Topic) *Error {
	if user == nil {
		return nil
	}
	if topic.Group != "" {
		if err := require(user, auth.Group, topic.Group); err != nil {
			return err
		}
	}
	if topic.Kind == hub.Channel {
		return require(user, auth.Subscribe, topic.Name)
	}
	pattern, err := match.Compile(topic.Name)
	if err != nil {
		return AsError(err)
	}
	if !user.MaySubscribePattern(pattern) {
		return Errorf(Denied, "user %q may not subscribe to the pattern %q: its literal prefix must start with a granted one",
			user.Name(), topic.Name)
	}
	return nil
}

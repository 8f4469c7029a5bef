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
	broker      *Broker
	credentials auth.Credentials
	identity    atomic.Pointer[identity]
}

// An identity is whom some users took a caller for.
type identity struct {
	users *auth.Users
	user  *auth.User
}

// Open reports whether the broker has no users, and so needs no credentials.
func (b *Broker) Open() bool { return b.users.Load() == nil }

// Authenticate admits the holder of a token or of a TLS client certificate.
// Either may be absent.
func (b *Broker) Authenticate(token string, state *tls.ConnectionState) (*Caller, error) {
	c := &Caller{broker: b}
	if !b.Open() {
		c.credentials = auth.NewCredentials(token, state)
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
	if known := c.identity.Load(); known != nil && known.users == users {
		return known.user, nil
	}
	user, err := users.Authenticate(c.credentials)
	if err != nil {
		return nil, Errorf(Unauthenticated, "%v", err)
	}
	c.identity.Store(&identity{users, user})
	return user, nil
}

// Name is the name of the caller's user, or empty if the broker has no users.
func (c *Caller) Name() string {
	if known := c.identity.Load(); known != nil {
		return known.user.Name()
	}
	return ""
}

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

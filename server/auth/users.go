// Package auth knows who is calling and what they may do. It reads the users
// file, turns a token or a client certificate into a [User], and keeps the
// server's certificate fresh. It enforces nothing: the broker asks, and decides.
//
// A reload builds a new [Users]. Whoever holds a stream keeps the stream's
// [Credentials], and authenticates them again to learn what it may still do.
package auth

import (
	"errors"
	"fmt"
)

// ErrUnauthenticated is wrapped by every error from [Users.Authenticate].
var ErrUnauthenticated = errors.New("unauthenticated")

var (
	errNoCredentials      = fmt.Errorf("%w: no bearer token and no verified client certificate", ErrUnauthenticated)
	errUnknownToken       = fmt.Errorf("%w: unknown token", ErrUnauthenticated)
	errUnknownCertificate = fmt.Errorf("%w: no bearer token, and no user has an identity of the client certificate", ErrUnauthenticated)
	errAmbiguous          = fmt.Errorf("%w: the client certificate's alternative names belong to more than one user", ErrUnauthenticated)
)

// nobody has no rights. It goes with an error in place of nil, which has all.
var nobody = new(User)

// Users holds the contents of a users file. It is safe for concurrent use. A
// nil *Users stands for a server without one, where anyone may do everything.
type Users struct {
	byName     map[string]*User
	byToken    map[tokenHash]*User
	byIdentity map[identity]*User
}

// Authenticate returns the user that c belongs to. A token, if there is one,
// decides. Otherwise the certificate's alternative names do, which must not
// belong to several users, and failing those its common name.
func (u *Users) Authenticate(c Credentials) (*User, error) {
	switch {
	case u == nil:
		return nil, nil
	case c.hasToken:
		// The time of this look-up depends on a hash, and so says nothing
		// about how much of a token was right.
		if user := u.byToken[c.token]; user != nil {
			return user, nil
		}
		return nobody, errUnknownToken
	case c.certificate != nil:
		return u.owner(c.certificate)
	default:
		return nobody, errNoCredentials
	}
}

func (u *Users) owner(c *certificate) (*User, error) {
	var found *User
	for _, name := range c.alternativeNames {
		if user := u.byIdentity[name]; user != nil {
			if found != nil && found != user {
				return nobody, errAmbiguous
			}
			found = user
		}
	}
	if found == nil {
		found = u.byIdentity[c.commonName]
	}
	if found == nil {
		return nobody, fmt.Errorf("%w (%v)", errUnknownCertificate, c)
	}
	return found, nil
}

// Inherit makes each user whose name and rate are unchanged draw on the same
// allowance as in old, so that a reload hands out no fresh burst. Call it
// before u is put to use; old may stay in use.
func (u *Users) Inherit(old *Users) {
	if u == nil || old == nil {
		return
	}
	for name, user := range u.byName {
		if before := old.byName[name]; before != nil && user.allowance.sameLimit(before.allowance) {
			user.allowance = before.allowance
		}
	}
}

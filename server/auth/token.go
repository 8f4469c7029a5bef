package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// tokenPrefix lets people and secret scanners recognise a token.
const tokenPrefix = "pubsub_"

var tokenShape = regexp.MustCompile(tokenPrefix + `[\w-]{43}`)

// A tokenHash needs no salt and no stretching, since a token is 256 random bits.
type tokenHash [sha256.Size]byte

func hashToken(token string) tokenHash { return sha256.Sum256([]byte(token)) }

func parseTokenHash(text string) (tokenHash, error) {
	hash, err := hex.DecodeString(text)
	if err != nil || len(hash) != sha256.Size {
		return tokenHash{}, errors.New("want a token's SHA-256 as 64 hexadecimal digits, never the token itself; `pubsub token` makes both")
	}
	return tokenHash(hash), nil
}

// NewToken returns a new bearer token and an entry for it, with no grants, to
// append to a users file. The entry starts with a line break, in case the file
// does not end with one.
func NewToken(name string) (token, entry string, err error) {
	if err := checkName(name); err != nil {
		return "", "", err
	}
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // documented never to fail
	token = tokenPrefix + base64.RawURLEncoding.EncodeToString(secret[:])
	// For valid UTF-8, Go's escapes are a subset of YAML's.
	return token, fmt.Sprintf("\n- %s: %q\n  %s: \"%x\"\n", keyName, name, keyToken, hashToken(token)), nil
}

const maxNameBytes = 256

// checkName admits names that are fit for a log line.
func checkName(name string) error {
	switch {
	case name == "" || len(name) > maxNameBytes || !utf8.ValidString(name):
		return fmt.Errorf("a user's name must be 1 to %d bytes of UTF-8", maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name):
		return errors.New("a user's name must not hold a control character, or start or end with white space")
	case tokenShape.MatchString(name):
		return errors.New("a user's name must not hold a token")
	}
	return nil
}

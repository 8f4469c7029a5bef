package auth

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// The keys of an entry, besides those of the rights.
const (
	keyName        = "name"
	keyToken       = "token_sha256"
	keyCertificate = "certificate"
	keyAdmin       = "admin"
	keyRate        = "publish_rate"
	keyBurst       = "publish_burst"
)

var (
	entryKeys    = slices.Concat([]string{keyName, keyToken, keyCertificate}, rightKeys[:], []string{keyAdmin, keyRate, keyBurst})
	identityKeys = []string{kindURI, kindDNS, kindEmail, kindCommonName}
)

// Load reads a users file. See [Parse].
func Load(path string) (*Users, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read users file: %w", err)
	}
	return Parse(path, data)
}

// Parse reads the contents of a users file, as docs/security.md describes it.
// An error starts with "name:line:" and quotes nothing from data.
func Parse(name string, data []byte) (*Users, error) {
	p := parser{
		users: Users{byName: map[string]*User{}, byToken: map[tokenHash]*User{}, byIdentity: map[identity]*User{}},
		lines: map[*User]int{},
	}
	if err := p.readFile(data); err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	users := p.users
	return &users, nil
}

type parser struct {
	users Users
	lines map[*User]int // where each entry starts
}

func (p *parser) readFile(data []byte) error {
	root, err := readDocument(data)
	if err != nil {
		return err
	}
	if root.Kind != yaml.SequenceNode {
		return errorAt(root.Line, "want a list of users, each starting with `- name:`")
	}
	for _, entry := range root.Content {
		if err := p.readEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) readEntry(entry *yaml.Node) error {
	fields, err := readFields(entry, entryKeys)
	if err != nil {
		return err
	}
	user := new(User)
	p.lines[user] = entry.Line

	switch name, token, certificate := fields[keyName], fields[keyToken], fields[keyCertificate]; {
	case name == nil:
		return errorAt(entry.Line, "this user has no %s", keyName)
	case (token == nil) == (certificate == nil):
		return errorAt(entry.Line, "a user needs either %s or %s, and not both", keyToken, keyCertificate)
	case token != nil:
		err = p.readTokens(user, token)
	default:
		err = p.readCertificate(user, certificate)
	}
	if err != nil {
		return err
	}
	if err := p.readName(user, fields[keyName]); err != nil {
		return err
	}
	for right, key := range rightKeys {
		if user.grants[right], err = readGrants(key, fields[key]); err != nil {
			return err
		}
	}
	if admin := fields[keyAdmin]; admin != nil && admin.Decode(&user.admin) != nil {
		return errorAt(admin.Line, "%s: want true or false, without quotes", keyAdmin)
	}
	user.allowance, err = readAllowance(fields[keyRate], fields[keyBurst])
	return err
}

// claim files user under a value that no two users may share.
func claim[V comparable](p *parser, owners map[V]*User, value V, user *User, key string, line int) error {
	if owner := owners[value]; owner != nil {
		return errorAt(line, "%s: already taken by the user on line %d", key, p.lines[owner])
	}
	owners[value] = user
	return nil
}

func (p *parser) readName(user *User, node *yaml.Node) (err error) {
	if user.name, err = readText(keyName, node); err != nil {
		return err
	}
	if err := checkName(user.name); err != nil {
		return errorAt(node.Line, "%w", err)
	}
	return claim(p, p.users.byName, user.name, user, keyName, node.Line)
}

// readTokens takes one hash, or a list of them while a token is being replaced.
func (p *parser) readTokens(user *User, node *yaml.Node) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && len(node.Content) > 0 {
		items = node.Content
	}
	for _, item := range items {
		hash, err := parseTokenHash(item.Value)
		if err != nil {
			return errorAt(item.Line, "%s: %w", keyToken, err)
		}
		if err := claim(p, p.users.byToken, hash, user, keyToken, item.Line); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) readCertificate(user *User, node *yaml.Node) error {
	fields, err := readFields(node, identityKeys)
	if err != nil {
		return err
	}
	kinds := slices.Collect(maps.Keys(fields))
	if len(kinds) != 1 {
		return errorAt(node.Line, "%s: want exactly one identity, as in {dns: app.example.com}", keyCertificate)
	}
	kind, value := kinds[0], fields[kinds[0]]
	name, err := readText(kind, value)
	if err != nil {
		return err
	}
	if name == "" {
		return errorAt(value.Line, "%s: the identity is empty", kind)
	}
	return claim(p, p.users.byIdentity, newIdentity(kind, name), user, keyCertificate, value.Line)
}

func readGrants(key string, node *yaml.Node) (grants, error) {
	if node == nil || isNull(node) {
		return grants{}, nil
	}
	// A bare "a, b" would be one name, so even a single grant takes brackets.
	if node.Kind != yaml.SequenceNode {
		return grants{}, errorAt(node.Line, `%s: want a list, as in ["news", "orders.*"]`, key)
	}
	texts := make([]string, len(node.Content))
	for i, item := range node.Content {
		text, err := readText(key, item)
		if err != nil {
			return grants{}, err
		}
		if err := checkGrant(text); err != nil {
			return grants{}, errorAt(item.Line, "%s, item %d: %w", key, i+1, err)
		}
		texts[i] = text
	}
	return newGrants(texts), nil
}

func readAllowance(rateNode, burstNode *yaml.Node) (*allowance, error) {
	if rateNode == nil {
		if burstNode != nil {
			return nil, errorAt(burstNode.Line, "%s needs %s", keyBurst, keyRate)
		}
		return nil, nil
	}
	perSecond, err := readCount(keyRate, rateNode)
	if err != nil {
		return nil, err
	}
	burst := perSecond
	if burstNode != nil {
		if burst, err = readCount(keyBurst, burstNode); err != nil {
			return nil, err
		}
	}
	return newAllowance(perSecond, burst), nil
}

const maxCount = 1_000_000_000

func readCount(key string, node *yaml.Node) (int, error) {
	count, err := strconv.Atoi(node.Value)
	if err != nil || count < 1 || count > maxCount {
		return 0, errorAt(node.Line, "%s: want a number of messages from 1 to %d, in digits alone", key, maxCount)
	}
	return count, nil
}

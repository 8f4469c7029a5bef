package auth_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/server/auth"
)

const sampleFile = "testdata/users.yaml"

// must is for steps that only prepare a test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// entry returns two lines for a user whose token is its name and "-token".
func entry(name string) string {
	return fmt.Sprintf("- name: %s\n  token_sha256: %x\n", name, sha256.Sum256([]byte(name+"-token")))
}

func parse(text string) *auth.Users { return must(auth.Parse("users.yaml", []byte(text))) }

func login(users *auth.Users, name string) *auth.User {
	return must(users.Authenticate(auth.NewCredentials(name+"-token", nil)))
}

const secret = "pubsub_0123456789abcdefghijklmnopqrstuvwxyzABCDEFG"

var badFiles = []struct {
	name, text string
	line       int
	want       string
}{
	{"empty", "", 1, "empty"},
	{"only comments", "# nobody\n---\n", 1, "empty"},
	{"two documents", entry("a") + "---\n" + entry("b"), 4, "second YAML document"},
	{"indented with a tab", entry("a") + "  publish: [x]\n\tadmin: true\n" + entry("b"), 4, "indented with a tab"},
	{"pasted from Markdown", "```yaml\n" + entry("a") + "```\n", 1, "Markdown code fence"},
	{"not a list", "users:\n" + entry("a"), 1, "list of users"},
	{"unknown key", entry("a") + "  publsh: [x]\n", 3, "unknown key"},
	{"key in capitals", entry("a") + "  Publish: [x]\n", 3, "unknown key"},
	{"repeated key", entry("a") + "  name: b\n", 3, "name is given twice"},
	{"no name", "- certificate: {cn: a}\n", 1, "no name"},
	{"no credential", "- name: a\n", 1, "either"},
	{"two kinds of credential", entry("a") + "  certificate: {cn: a}\n", 1, "not both"},
	{"same name", entry("a") + "- name: a\n  certificate: {cn: a}\n", 3, "name: already taken by the user on line 1"},
	{"same token", entry("a") + strings.Replace(entry("a"), "name: a", "name: b", 1), 4, "token_sha256: already taken"},
	{"same identity", "- {name: a, certificate: {dns: x}}\n- {name: b, certificate: {dns: X}}\n", 2, "already taken"},
	{"two identities", "- name: a\n  certificate: {cn: a, dns: a}\n", 2, "exactly one"},
	{"empty identity", "- name: a\n  certificate: {cn: ''}\n", 2, "empty"},
	{"identity of no kind", "- name: a\n  certificate: a\n", 2, "uri, dns, email, cn"},
	{"no hash", "- name: a\n  token_sha256: []\n", 2, "64 hexadecimal"},
	{"short hash", "- name: a\n  token_sha256: abcd\n", 2, "64 hexadecimal"},
	{"token for hash", "- name: a\n  token_sha256: " + secret, 2, "never the token itself"},
	{"token key", "- name: a\n  token: " + secret, 2, "token_sha256"},
	{"token for key", entry("a") + "  " + secret + ": x", 3, "unknown key"},
	{"token for name", entry(secret), 1, "must not hold a token"},
	{"token for file", secret, 1, "list of users"},
	{"token for alias", entry("a") + "  publish: [*" + secret + "]\n" + entry("b"), 3, "quote"},
	{"token for admin", entry("a") + "  admin: " + secret, 3, "true or false"},
	{"bare star", entry("a") + "  publish: [*]\n" + entry("b"), 3, "quote"},
	{"bare star in a block", entry("a") + "  publish:\n    - x\n    - *\n", 5, "quote"},
	{"bare star on line one", "- {name: a, publish: [*]}\n" + entry("b"), 1, "quote"},
	{"anchor", entry("a") + "  publish: &all [x]\n  subscribe: *all\n", 3, "quote"},
	{"tag", entry("a") + "  publish: [!not secret]\n", 3, "quote"},
	{"grants without brackets", entry("a") + "  publish: a, b\n", 3, "want a list"},
	{"null grant", entry("a") + "  publish:\n    -\n", 4, "want one value"},
	{"empty grant", entry("a") + "  publish: [x, '']\n", 3, "item 2: a grant is empty"},
	{"padded grant", entry("a") + "  publish: ['x ']\n", 3, "white space"},
	{"zero rate", entry("a") + "  publish_rate: 0\n", 3, "from 1 to"},
	{"blank rate", entry("a") + "  publish_rate:\n", 3, "from 1 to"},
	{"rate with a separator", entry("a") + "  publish_rate: 1.000\n", 3, "digits alone"},
	{"burst alone", entry("a") + "  publish_burst: 5\n", 3, "needs publish_rate"},
	{"bad indent", entry("a") + entry("b") + " admin: true\n" + entry("c"), 5, "not valid YAML"},
	{"unclosed list", entry("a") + "  publish: [x\n" + entry("b"), 3, "not valid YAML"},
	{"no-break space", "- name:\u00a0a\n  admin: true\n", 2, "line 1 has a no-break space"},
	{"not UTF-8", entry("a") + "  publish: [caf\xe9]\n" + entry("b"), 3, "UTF-8"},
}

func TestBadFileIsRefusedWithItsLineAndNoSecret(t *testing.T) {
	for _, test := range badFiles {
		t.Run(test.name, func(t *testing.T) {
			_, err := auth.Parse("users.yaml", []byte(test.text))
			got, where := fmt.Sprint(err), fmt.Sprintf("users.yaml:%d: ", test.line)
			if !strings.HasPrefix(got, where) || !strings.Contains(got, test.want) || strings.Contains(got, secret[:10]) {
				t.Errorf("got %q, want %q and %q, without the token", got, where, test.want)
			}
		})
	}
}

func TestOtherGlobsAreRefused(t *testing.T) {
	for _, grant := range []string{"*a", "a*b", "a**", "a.*.b*", "a?", "a[bc]", `a\*`, "{a,b}.*", "news.>", ">", "news/#", "news/+"} {
		_, err := auth.Parse("f", []byte(entry("a")+"  group:\n    - '"+grant+"'\n"))
		if !strings.HasPrefix(fmt.Sprint(err), "f:4: group, item 1: a grant is a literal name") {
			t.Errorf("%s: got %v", grant, err)
		}
	}
}

func TestGrantsAreReadAsTyped(t *testing.T) {
	user := login(parse(entry("a")+"  publish: [007, 1.10, no, 2024-01-02, 'null', '{user1}.inbox', '#general', café]\n  group:\n"), "a")
	for _, name := range []string{"007", "1.10", "no", "2024-01-02", "null", "{user1}.inbox", "#general", "café"} {
		if !user.May(auth.Publish, name) {
			t.Errorf("%s is denied", name)
		}
	}
}

func TestFileMayBeSavedInOtherWays(t *testing.T) {
	clean := string(must(os.ReadFile(sampleFile)))
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte order mark":  "\ufeff" + clean,
		"document markers": "---\n" + clean + "---\n",
		"capital hashes":   regexp.MustCompile(`[0-9a-f]{64}`).ReplaceAllStringFunc(clean, strings.ToUpper),
	} {
		if users := parse(text); !login(users, "shop").May(auth.Publish, "news") || !login(users, "operator").Admin() {
			t.Errorf("%s: a right was lost", name)
		}
	}
}

func TestMissingFileIsReported(t *testing.T) {
	if _, err := auth.Load("testdata/absent.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(string(must(os.ReadFile(sampleFile))))
	for _, test := range badFiles {
		f.Add(test.text)
	}
	located := regexp.MustCompile(`^f:[1-9]\d*: .+$`)
	f.Fuzz(func(t *testing.T, text string) {
		users, err := auth.Parse("f", []byte(text))
		if err != nil {
			if !located.MatchString(err.Error()) || strings.Contains(err.Error(), secret[:10]) {
				t.Fatalf("error has no line, or quotes the token: %v", err)
			}
		} else if _, err := users.Authenticate(auth.Credentials{}); err == nil {
			t.Fatal("the file admits a caller without credentials")
		}
	})
}

package auth_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/hub/match"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
)

var rights = []auth.Right{auth.Publish, auth.Subscribe, auth.Group, auth.Consume, auth.Manage}

func granted(right auth.Right, grants ...string) *auth.User {
	return login(parse(fmt.Sprintf("%s  %s: ['%s']\n", entry("a"), right, strings.Join(grants, "', '"))), "a")
}

func TestNoRightImpliesAnother(t *testing.T) {
	admin := login(must(auth.Load(sampleFile)), "operator")
	for _, held := range rights {
		user := granted(held, "*")
		for _, asked := range rights {
			if got := user.May(asked, "x"); got != (asked == held) {
				t.Errorf("holding %v, May(%v) = %v", held, asked, got)
			}
		}
		if user.Admin() || admin.May(held, "x") {
			t.Errorf("%v and admin are not independent", held)
		}
	}
}

func TestWithoutUsersAnyoneMayDoEverything(t *testing.T) {
	user := must((*auth.Users)(nil).Authenticate(auth.Credentials{}))
	if user.Name() != "" || !user.Admin() || !user.May(auth.Manage, "x") || user.TakePublishes(9) != 9 ||
		!user.MaySubscribePattern(must(match.Compile("*"))) {
		t.Error("something was denied")
	}
}

func TestDurableGrantCoversItsDeadLetterQueue(t *testing.T) {
	for _, right := range rights {
		user := granted(right, "x")
		if got := user.May(right, "x"+durable.DeadSuffix); got != (right == auth.Consume || right == auth.Manage) {
			t.Errorf("May(%v, x.dead) = %v", right, got)
		}
		if user.May(right, "y.dead") || user.May(right, "x.dead.dead") || granted(right, "x.dead").May(right, "x") {
			t.Errorf("%v reaches too far", right)
		}
	}
}

func TestPatternNeedsAGrantedPrefix(t *testing.T) {
	user := granted(auth.Subscribe, "news.*", "alerts")
	for pattern, want := range map[string]bool{
		"news.*": true, "news.a*": true, "news.?": true, `n\ews.[ab]`: true, "news.": true, "alerts": true, `alert\s`: true,
		"*": false, "news*": false, "news?*": false, "[n]ews.*": false, "": false,
		"alerts*": false, "alerts**": false, "alerts?": false, "alerts*x": false, "alerts[": false, `alerts\`: false,
	} {
		if got := user.MaySubscribePattern(must(match.Compile(pattern))); got != want {
			t.Errorf("%q: got %v", pattern, got)
		}
	}
}

func TestRandomGrantsCoverExactlyTheirNames(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(alphabet string, longest int) string {
		letters := make([]byte, 1+random.IntN(longest))
		for i := range letters {
			letters[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(letters)
	}
	for range 300 {
		grants := make([]string, 1+random.IntN(10))
		for i := range grants {
			grants[i] = word("abc", 3) + strings.Repeat("*", random.IntN(2))
		}
		user := granted(auth.Subscribe, grants...)
		for range 100 {
			name, pattern := word("abc", 4), must(match.Compile(word("abc*?", 3)))
			want := slices.ContainsFunc(grants, func(grant string) bool { return must(match.Compile(grant)).Match(name) })
			if user.May(auth.Subscribe, name) != want {
				t.Fatalf("granted %q, May(%q) is not %v", grants, name, want)
			}
			if !want && pattern.Match(name) && user.MaySubscribePattern(pattern) {
				t.Fatalf("granted %q, pattern %q reads %q", grants, pattern, name)
			}
		}
	}
}

func TestMayDoesNotAllocate(t *testing.T) {
	user := granted(auth.Consume, "a*", "b*", "c")
	if allocations := testing.AllocsPerRun(10, func() { user.May(auth.Consume, "d.dead") }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestRateIsSharedAndRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		users := must(auth.Load(sampleFile))
		var total atomic.Int64
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { total.Add(int64(login(users, "shop").TakePublishes(33))) })
		}
		callers.Wait()
		if total.Load() != 500 {
			t.Errorf("the burst was %d", total.Load())
		}
		shop := login(users, "shop")
		for _, step := range []struct {
			wait time.Duration
			want int
		}{{0, 0}, {5 * time.Millisecond, 0}, {250 * time.Millisecond, 25}, {time.Hour, 500}} {
			time.Sleep(step.wait)
			if got := shop.TakePublishes(1000); got != step.want {
				t.Errorf("after %v: got %d, want %d", step.wait, got, step.want)
			}
		}
		if got := shop.PublishLimit(); got != "100 messages a second, in bursts of up to 500" {
			t.Errorf("the limit is %q", got)
		}
		if got := login(users, "audit").TakePublishes(1e6); got != 1e6 {
			t.Errorf("a user without a rate got %d", got)
		}
	})
}

func TestReloadKeepsAnUnchangedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := parse(entry("a") + "  publish_rate: 10\n")
		login(old, "a").TakePublishes(7)
		for settings, want := range map[string]int{"  publish_rate: 10\n  admin: true\n": 3, "  publish_rate: 20\n": 20, "": 99} {
			users := parse(entry("a") + settings + entry("b"))
			users.Inherit(old)
			if got := login(users, "a").TakePublishes(99); got != want {
				t.Errorf("%q: got %d, want %d", settings, got, want)
			}
		}
	})
}

func BenchmarkMay(b *testing.B) {
	for _, suffix := range []string{"*", "eu"} {
		for _, count := range []int{1, 10, 10_000} {
			grants := make([]string, count)
			for i := range grants {
				grants[i] = fmt.Sprintf("orders.%d.%s", i, suffix)
			}
			user := granted(auth.Publish, grants...)
			b.Run(fmt.Sprintf("%d like %s", count, grants[0]), func(b *testing.B) {
				for b.Loop() {
					user.May(auth.Publish, "orders.0.eu")
				}
			})
		}
	}
}

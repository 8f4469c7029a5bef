package conformance

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Clients is the number of clients in a script.
const Clients = 4

// A Script is steps that end with no subscription held.
type Script []Step

// A Step is one command, or a batch of PUBLISH commands, from one client.
type Step struct {
	Client   int
	Commands []Command
}

func (s Step) String() string { return fmt.Sprintf("client %d sends %.60q", s.Client, s.Commands) }

// Names are few, so that they collide, and some are both channel and pattern.
var (
	channels = []string{"a", "b", "A", "foo", "fob", "f*", "news.art", "news.", "é", "two words", "line\r\n", "[a]", `\`}
	patterns = []string{"*", "a", "?", "??", "f*", `f\*`, "fo?", "*o*", "news.*", "*.art", "[a-b]", "[^a]", "[b-A]", "[a", `\[a]`, `\`}
)

// NewScript returns the script of a seed: so many random steps, then the last ones.
func NewScript(seed uint64, steps int) Script {
	a := author{random: rand.New(rand.NewPCG(seed, 0))}
	var script Script
	for range steps {
		script = append(script, Step{a.random.IntN(Clients), a.commands()})
	}
	for client := range Clients {
		script = append(script, Step{client, []Command{{"UNSUBSCRIBE"}}}, Step{client, []Command{{"PUNSUBSCRIBE"}}})
	}
	return script
}

type author struct {
	random    *rand.Rand
	published int
}

func (a *author) commands() []Command {
	var command Command
	switch roll := a.random.IntN(100); {
	case roll < 15:
		command = a.withNames(channels, 1, 3, "SUBSCRIBE")
	case roll < 27:
		command = a.withNames(patterns, 1, 3, "PSUBSCRIBE")
	case roll < 37:
		command = a.withNames(channels, 0, 3, "UNSUBSCRIBE")
	case roll < 47:
		command = a.withNames(patterns, 0, 3, "PUNSUBSCRIBE")
	case roll < 52:
		command = a.withNames(channels, 0, 1, "PING")
	case roll < 58:
		command = a.withNames(patterns, 0, 1, "PUBSUB", "CHANNELS")
	case roll < 64:
		command = a.withNames(channels, 0, 4, "PUBSUB", "NUMSUB")
	case roll < 68:
		command = Command{"PUBSUB", "NUMPAT"}
	case roll < 86:
		return a.publishes(1)
	default:
		return a.publishes(2 + a.random.IntN(10))
	}
	return []Command{command}
}

func (a *author) withNames(names []string, least, most int, command ...string) Command {
	for range least + a.random.IntN(most-least+1) {
		command = append(command, a.pick(names...))
	}
	return command
}

// publishes often stays on a channel, since servers treat such runs specially.
func (a *author) publishes(count int) (batch []Command) {
	var channel string
	for i := range count {
		if i == 0 || a.random.IntN(2) == 0 {
			channel = a.pick(channels...)
		}
		a.published++
		text := fmt.Sprint("message ", a.published)
		batch = append(batch, Command{"PUBLISH", channel, a.pick(text, text, text, "", text+"\x00\xff\r\n", text+strings.Repeat(".", 5000))})
	}
	return batch
}

func (a *author) pick(choices ...string) string { return choices[a.random.IntN(len(choices))] }

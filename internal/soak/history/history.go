// Package history is the record of one round of the soak: what each client did and
// saw, and which faults were injected, on one clock.
//
// A request is timed before it is sent and an answer after it has come, so whatever
// the server did lies between the two, however busy the machine was.
package history

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"
)

// A Time counts from the start of the round.
type Time = time.Duration

// Never is later than anything that happened.
const Never Time = math.MaxInt64 / 2

// A History is everything that the checkers know.
type History struct {
	Seed  uint64
	Nodes int
	// BufferBytes is the servers' --buffer.
	BufferBytes int
	Durables    []Durable
	// A publish's ID, and a session's, is its index.
	Publishes []*Publish
	Sessions  []*Session
	Faults    []*Fault
	// Incidents are what went wrong with the servers themselves, such as a crash.
	Incidents []string
}

// A Durable keeps the channels that match its pattern.
type Durable struct{ Name, Pattern string }

// Guarded is the channel that guests lose during a [Revoke].
const Guarded = "guarded"

// A Publish is one message and its outcome. A session sends its own in order of ID.
type Publish struct {
	ID, Session int
	Channel     string
	Size        int
	// Bad says that the message breaks a limit on purpose.
	Bad   bool `json:",omitempty"`
	Start Time
	// End is [Never] if no answer came.
	End       Time
	Refusal   Reason `json:",omitempty"`
	Receivers int
	// Stored is -1 over the Redis protocol, which does not tell.
	Stored int
}

// Acknowledged reports whether the server said that it had published the message.
func (p *Publish) Acknowledged() bool { return p.End != Never && p.Refusal == "" }

// Refused reports whether the server said that it had not. If neither is true, the
// outcome is unknown.
func (p *Publish) Refused() bool { return p.Refusal != "" && p.Refusal != Unavailable }

// A Reason is why something was refused or a session ended.
type Reason string

// The server's reasons have the names of the contract.
const (
	Invalid      Reason = "REASON_INVALID"
	TooLarge     Reason = "REASON_TOO_LARGE"
	SlowConsumer Reason = "REASON_SLOW_CONSUMER"
	ShuttingDown Reason = "REASON_SHUTTING_DOWN"
	Denied       Reason = "REASON_DENIED"
	Replaced     Reason = "REASON_REPLACED"
	Unavailable  Reason = "REASON_UNAVAILABLE"

	Closed   Reason = "closed"   // the client chose to leave
	Detached Reason = "detached" // a consumer left, and the server agreed
	Broken   Reason = "broken"   // it ended, and the server gave no reason
	Hung     Reason = "hung"     // the client waited in vain
	Garbled  Reason = "garbled"  // the server sent what the protocol does not allow
)

// A Session is one connection of one client: a publisher, a subscriber or a consumer.
type Session struct {
	ID     int
	Client string
	Node   int
	Guest  bool `json:",omitempty"`
	// Group is that of all its subscriptions.
	Group string `json:",omitempty"`
	// Durable is what it consumes.
	Durable    string `json:",omitempty"`
	Start, End Time
	// Open says that a stream had begun, on which the server could give a reason.
	Open     bool
	Ending   Reason
	Detail   string    `json:",omitempty"`
	Commands []Command `json:",omitempty"`
	Events   []Event   `json:",omitempty"`
}

func (s *Session) String() string {
	return fmt.Sprintf("session %d (%s on node %d)", s.ID, s.Client, s.Node)
}

// A Kind is the verb of a command, or what an event is.
type Kind string

// A command is confirmed by events of its own kind.
const (
	Subscribe    Kind = "subscribe"
	Unsubscribe  Kind = "unsubscribe"
	Psubscribe   Kind = "psubscribe"
	Punsubscribe Kind = "punsubscribe"
	Ping         Kind = "ping"
	Rejected     Kind = "rejected"
	Message      Kind = "message"
	Pmessage     Kind = "pmessage"
	Delivery     Kind = "delivery"
)

// A Command is what a subscriber asked.
type Command struct {
	At   Time
	Kind Kind
	// Names are channels, patterns or a ping's token.
	Names []string `json:",omitempty"`
	// Bad says that its one name breaks a limit on purpose.
	Bad bool `json:",omitempty"`
}

// Corrupt stands for the ID of a message whose payload no publisher made.
const Corrupt = -1

// An Event is what a subscriber or a consumer received.
type Event struct {
	At   Time
	Kind Kind
	// Name is the subscription that it confirms or came by, or a ping's token.
	Name   string `json:",omitempty"`
	Count  int    `json:",omitempty"`
	Reason Reason `json:",omitempty"`

	Publish int
	Channel string `json:",omitempty"`

	Sequence uint64 `json:",omitempty"`
	// Acked says that the consumer went on to send an ack.
	Acked bool `json:",omitempty"`
}

// Carries reports whether the event holds a published message.
func (e *Event) Carries() bool { return e.Kind == Message || e.Kind == Pmessage || e.Kind == Delivery }

// A FaultKind is a way to do harm.
type FaultKind string

// The first four befall a client, the next three a node, and the rest everyone.
const (
	Cut          FaultKind = "cut"
	Stall        FaultKind = "stall"
	Blackhole    FaultKind = "blackhole"
	FreezeReader FaultKind = "freeze-reader"
	Terminate    FaultKind = "sigterm"
	Kill         FaultKind = "kill"
	FreezeNode   FaultKind = "freeze-node"
	Revoke       FaultKind = "revoke"
	LoseNATS     FaultKind = "lose-nats"
	// Pause is observed and not injected: the machine did not run the soak for a while.
	Pause FaultKind = "pause"
)

// A Fault did its harm at some time between Start and End.
type Fault struct {
	Kind       FaultKind
	Client     string `json:",omitempty"`
	Node       int
	Start, End Time
	// A [Revoke] was in force on every node from From until Until.
	From, Until Time `json:",omitempty"`
}

// Save writes the history as gzipped JSON.
func (h *History) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(file)
	return errors.Join(json.NewEncoder(compressed).Encode(h), compressed.Close(), file.Close())
}

// Load reads what Save wrote.
func Load(path string) (*History, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var h History
	plain, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(plain).Decode(&h)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a saved history: %w", path, err)
	}
	return &h, nil
}

// Operations counts the publishes, the commands and the events.
func (h *History) Operations() int {
	count := len(h.Publishes)
	for _, s := range h.Sessions {
		count += len(s.Commands) + len(s.Events)
	}
	return count
}

// LongestOutage is the longest time between two acknowledgements, from any node.
func (h *History) LongestOutage() (longest time.Duration) {
	var times []Time
	for _, p := range h.Publishes {
		if p.Acknowledged() {
			times = append(times, p.End)
		}
	}
	slices.Sort(times)
	for i := 1; i < len(times); i++ {
		longest = max(longest, times[i]-times[i-1])
	}
	return longest
}

// Injected counts the faults that were caused on purpose.
func (h *History) Injected() (count int) {
	for _, f := range h.Faults {
		if f.Kind != Pause {
			count++
		}
	}
	return count
}

package hub_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub"
)

// On these names, path.Match agrees with Redis.
var modelNames = [...][]string{
	hub.Channel: {"a", "ab", "abc", "b", "cb", "a*"},
	hub.Pattern: {"*", "a*", "*b", "a?", "[ab]", "a*c", "ab"},
}

// A model drives a hub and keeps, in the plainest way, what it should hold.
type model struct {
	t       *testing.T
	random  *rand.Rand
	hub     *hub.Hub
	clients []*modelClient
	sent    int
}

type modelClient struct {
	*hub.Listener
	groups [2]map[string]string // by kind and name
}

func (c *modelClient) count() int { return len(c.groups[hub.Channel]) + len(c.groups[hub.Pattern]) }

func TestHubAgreesWithAModel(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), hub: hub.New(hub.Options{})}
			for range 1 + seed%5 {
				m.clients = append(m.clients, m.newClient())
			}
			for step := 0; step < 250 && !t.Failed(); step++ {
				m.step()
				m.checkCounts()
			}
			for _, c := range m.clients {
				c.Close(errDone)
			}
			want(t, "Buffered", m.hub.Buffered(), 0)
		})
	}
}

func (m *model) newClient() *modelClient {
	return &modelClient{Listener: newListener(m.t, m.hub), groups: [2]map[string]string{{}, {}}}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *model) step() {
	c := pick(m.random, m.clients...)
	kind := pick(m.random, hub.Channel, hub.Pattern)
	name, held := pick(m.random, modelNames[kind]...), c.groups[kind]
	var expected []string
	confirm := func(subscribed bool, name string) {
		confirmation := hub.Confirmation{Kind: kind, Subscribed: subscribed, Name: name, Count: c.count()}
		expected = append(expected, describe(hub.Event{Confirmation: &confirmation}))
	}

	switch roll := m.random.IntN(40); {
	case roll < 16:
		group := pick(m.random, "", "", "red", "blue")
		err := c.Subscribe(hub.Topic{Kind: kind, Name: name, Group: group})
		if old, found := held[name]; found && old != group {
			wantError(m.t, "Subscribe under another group", err, hub.ErrGroupConflict)
			break
		}
		wantError(m.t, "Subscribe", err, nil)
		held[name] = group
		confirm(true, name)
	case roll < 24:
		c.Unsubscribe(kind, name)
		delete(held, name)
		confirm(false, name)
	case roll == 24:
		c.UnsubscribeAll(kind)
		if len(held) == 0 {
			confirm(false, "")
		}
		for _, name := range slices.Sorted(maps.Keys(held)) {
			delete(held, name)
			confirm(false, name)
		}
	case roll == 25:
		c.Reset()
		c.groups = [2]map[string]string{{}, {}}
	case roll == 26:
		c.Close(errDone)
		*c = *m.newClient()
	default:
		m.publish()
	}
	wantEvents(m.t, waiting(m.t, c.Listener), expected...)
}

func (m *model) publish() {
	batch := make([]hub.Message, m.random.IntN(12))
	for i := range batch {
		m.sent++
		padding := strings.Repeat(".", pick(m.random, 0, 0, 0, 200, 5*kib))
		batch[i] = text(pick(m.random, modelNames[hub.Channel]...), fmt.Sprint(m.sent, padding))
		if i > 0 && m.random.IntN(3) > 0 {
			batch[i].Channel = batch[i-1].Channel
		}
		if m.random.IntN(4) == 0 {
			batch[i].Headers = []hub.Header{{Key: "trace", Value: fmt.Sprint(m.sent)}, {Key: "empty"}}
		}
	}
	receivers := slices.Repeat([]int32{-1}, len(batch))
	wantError(m.t, "PublishBatch", m.hub.NewPublisher().PublishBatch(m.t.Context(), batch, receivers), nil)

	arrived := make([][]string, len(m.clients))
	for i, c := range m.clients {
		arrived[i] = waiting(m.t, c.Listener)
	}
	for i, message := range batch {
		want(m.t, "receivers", int(receivers[i]), m.checkDelivery(message, arrived))
	}
	for _, surplus := range arrived {
		wantEvents(m.t, surplus)
	}
}

// checkDelivery removes a message's events from the front of what each client
// got, and returns how many there were.
func (m *model) checkDelivery(message hub.Message, arrived [][]string) (receivers int) {
	type share struct {
		topic  hub.Topic
		client int // -1 for a group, whose members have one share between them
	}
	shares := map[share]int{}
	for i, c := range m.clients {
		offered := map[string]share{}
		for kind, held := range c.groups {
			for name, group := range held {
				s := share{hub.Topic{Kind: hub.Kind(kind), Name: name, Group: group}, i}
				event, matches := hub.Event{Message: message}, name == message.Channel
				if s.topic.Kind == hub.Pattern {
					event.Pattern = name
					matches, _ = path.Match(name, message.Channel)
				}
				if group != "" {
					s.client = -1
				}
				if matches {
					offered[describe(event)] = s
					shares[s] += 0
				}
			}
		}
		for place := 0; len(arrived[i]) > 0; place++ {
			s, found := offered[arrived[i][0]]
			if !found {
				break
			}
			if s.topic.Kind == hub.Channel && place > 0 {
				m.t.Errorf("client %d got a pmessage before the message", i)
			}
			shares[s]++
			arrived[i] = arrived[i][1:]
		}
	}
	for s, copies := range shares {
		want(m.t, fmt.Sprint("copies for ", s), copies, 1)
	}
	return len(shares)
}

func (m *model) checkCounts() {
	subscribers := [2]map[string]int{{}, {}}
	for _, c := range m.clients {
		topics := c.Topics()
		want(m.t, "Count", c.Count(), c.count())
		want(m.t, "len(Topics)", len(topics), c.count())
		for _, topic := range topics {
			if group, found := c.groups[topic.Kind][topic.Name]; !found || group != topic.Group {
				m.t.Errorf("Topics has %v, want %v", topic, c.groups)
			}
			subscribers[topic.Kind][topic.Name]++
		}
	}
	for kind, expected := range subscribers {
		if got := maps.Collect(m.hub.Names(hub.Kind(kind))); !maps.Equal(got, expected) {
			m.t.Errorf("Names(%v) = %v, want %v", hub.Kind(kind), got, expected)
		}
	}
	want(m.t, "CountPatterns", m.hub.CountPatterns(), len(subscribers[hub.Pattern]))
	for _, name := range modelNames[hub.Channel] {
		want(m.t, "CountSubscribers", m.hub.CountSubscribers(name), subscribers[hub.Channel][name])
	}
}

func wantEvents(t testing.TB, got []string, expected ...string) {
	t.Helper()
	if !slices.Equal(got, expected) {
		t.Errorf("got events %.40q, want %.40q", got, expected)
	}
}

package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

func modelTests() (tests []test) {
	for seed := range uint64(6) {
		tests = append(tests, test{name: fmt.Sprint("RandomScriptAgreesWithTheModel/seed", seed), run: func(h *Harness) {
			m := model{Harness: h, random: rand.New(rand.NewPCG(seed, 0))}
			m.run(400)
		}})
	}
	return tests
}

// A model is one durable as a plain list, with the real one kept in step.
type model struct {
	*Harness
	random    *rand.Rand
	published int
	queue     []*modelMessage
	consumers []*modelConsumer
}

type modelMessage struct {
	payload  string
	sequence uint64 // zero until it is delivered
	attempts int
	holder   *modelConsumer
	nacked   bool // and not yet delivered again, which happens at a time that the model cannot know
}

type modelConsumer struct {
	*Reader
	name     string
	window   int
	answered bool
}

func (m *model) run(steps int) {
	m.Put(durable.Settings{Name: "d"})
	for range steps {
		switch roll := m.random.IntN(100); {
		case roll < 20:
			m.publish()
		case roll < 23:
			m.reopen()
		case roll < 30 || len(m.consumers) == 0:
			m.attach()
		default:
			m.act(m.consumers[m.random.IntN(len(m.consumers))], roll)
		}
		m.checkStatus()
	}
	m.reopen()
	for m.attach(); len(m.queue) > 0; m.checkStatus() {
		m.act(m.consumers[0], 30+m.random.IntN(55))
	}
}

func (m *model) act(c *modelConsumer, roll int) {
	switch {
	case roll < 60:
		m.receive(c)
	case roll < 85:
		m.answer(c, true)
	case roll < 93:
		m.answer(c, false)
	default:
		how := []durable.Ending{durable.Detached, durable.Broken, durable.Dismissed}[m.random.IntN(3)]
		m.Must(c.Detach(how))
		m.remove(c, how)
	}
}

func (m *model) publish() {
	var payloads []string
	for range 1 + m.random.IntN(6) {
		m.published++
		// Mixed sizes make a store split, share and trim its records.
		payload := fmt.Sprint(m.published, strings.Repeat(".", m.random.IntN(1<<m.random.IntN(17))))
		payloads = append(payloads, payload)
		m.queue = append(m.queue, &modelMessage{payload: payload})
	}
	m.Publish("d", payloads...)
}

func (m *model) reopen() {
	m.Reopen()
	for len(m.consumers) > 0 {
		m.remove(m.consumers[0], durable.Dismissed)
	}
}

func (m *model) attach() {
	c := &modelConsumer{name: fmt.Sprint("consumer", m.random.IntN(2)), window: 1 + m.random.IntN(20)}
	c.Reader = m.Attach("d", c.name, c.window)
	if i := slices.IndexFunc(m.consumers, func(old *modelConsumer) bool { return old.name == c.name }); i >= 0 {
		m.consumers[i].WantEnd(durable.ErrReplaced)
		m.remove(m.consumers[i], durable.Dismissed)
	}
	m.consumers = append(m.consumers, c)
}

func (m *model) remove(c *modelConsumer, how durable.Ending) {
	for _, message := range m.heldBy(c) {
		if message.holder = nil; how == durable.Detached && !c.answered {
			message.attempts--
		}
	}
	m.consumers = slices.DeleteFunc(m.consumers, func(other *modelConsumer) bool { return other == c })
}

// heldBy returns the messages that c holds or, for nil, those that are waiting.
func (m *model) heldBy(c *modelConsumer) []*modelMessage {
	return slices.DeleteFunc(slices.Clone(m.queue), func(message *modelMessage) bool { return message.holder != c })
}

func (m *model) receive(c *modelConsumer) {
	room := c.window - len(m.heldBy(c))
	if room == 0 || len(m.heldBy(nil)) == 0 {
		return
	}
	next, err := c.Next(m.Ctx)
	m.Must(err)
	if len(next.Items) == 0 || len(next.Items) > room {
		m.Fatalf("got %d messages with room for %d", len(next.Items), room)
	}
	for _, d := range next.Items {
		// It must be the oldest that is waiting, passing over only nacked ones.
		waiting := m.heldBy(nil)
		i := slices.IndexFunc(waiting, func(message *modelMessage) bool {
			return !message.nacked || message.payload == string(d.Message.Payload)
		})
		if i < 0 {
			m.Fatalf("got %.10q, which is not waiting", d.Message.Payload)
		}
		want := waiting[i]
		if want.payload != string(d.Message.Payload) || d.Attempt != want.attempts+1 || want.sequence != 0 && want.sequence != d.Sequence {
			m.Fatalf("got %.10q as number %d, attempt %d; want %.10q as number %d, attempt %d",
				d.Message.Payload, d.Sequence, d.Attempt, want.payload, want.sequence, want.attempts+1)
		}
		*want = modelMessage{payload: want.payload, sequence: d.Sequence, attempts: d.Attempt, holder: c}
	}
}

// answer acks or nacks some of what c holds, in any order.
func (m *model) answer(c *modelConsumer, ack bool) {
	held := m.heldBy(c)
	if len(held) == 0 {
		return
	}
	m.random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	held, c.answered = held[:1+m.random.IntN(len(held))], true
	var sequences []uint64
	for _, message := range held {
		sequences = append(sequences, message.sequence)
		message.holder, message.nacked = nil, true
	}
	if !ack {
		c.Nack(sequences, time.Millisecond)
		return
	}
	c.Ack(sequences)
	m.queue = slices.DeleteFunc(m.queue, func(message *modelMessage) bool { return slices.Contains(held, message) })
}

func (m *model) checkStatus() {
	var bytes int64
	for _, message := range m.queue {
		bytes += int64(len("d") + len(message.payload))
	}
	if got := m.Status("d"); got.Backlog != int64(len(m.queue)) || got.BacklogBytes != bytes || got.Consumers != len(m.consumers) {
		m.Fatalf("got %+v, want %d messages in %d bytes and %d consumers", got, len(m.queue), bytes, len(m.consumers))
	}
}

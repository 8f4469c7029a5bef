package check_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pubsub/pubsub/internal/soak/check"
	"github.com/pubsub/pubsub/internal/soak/history"
)

// planted has the faults that each checker must catch.
var planted = map[string]map[string]func(*script){
	"confirmations": {
		"a wrong count":          func(s *script) { s.reader.Events[1].Count = 1 },
		"a wrong name":           func(s *script) { s.reader.Events[0].Name = "b" },
		"answers out of order":   func(s *script) { e := s.reader.Events; e[0], e[1] = e[1], e[0] },
		"an answer to nothing":   func(s *script) { s.reader.Commands = s.reader.Commands[:3] },
		"a channel left by all":  func(s *script) { s.first.Commands[1].Names, s.first.Events[3].Name = nil, "" },
		"a rejected unsubscribe": func(s *script) { s.first.Events[3].Kind = history.Rejected },
	},
	"content": {
		"a damaged payload":       func(s *script) { event(s.reader, s.two).Publish = history.Corrupt },
		"another channel":         func(s *script) { event(s.reader, s.two).Channel = "b" },
		"a pattern that misses":   func(s *script) { event(s.reader, s.two).Kind, event(s.reader, s.two).Name = history.Pmessage, "*b" },
		"a refused message":       func(s *script) { s.deliver(s.reader, history.Message, "a", s.bad) },
		"a stranger in a durable": func(s *script) { s.deliver(s.consumer, history.Delivery, "", s.one) },
	},
	"barrier": {
		"the first message missed":      func(s *script) { drop(s.reader, s.one) },
		"a message before confirmation": func(s *script) { e := s.reader.Events; e[0], e[2] = e[2], e[0] },
		"a message after unsubscribing": func(s *script) { s.deliver(s.reader, history.Message, "a", s.late) },
		"a message from the past":       func(s *script) { event(s.reader, s.one).Publish = s.early.ID },
	},
	"order": {
		"a swap": func(s *script) { e := s.reader.Events; e[2], e[3] = e[3], e[2] },
		"a swap across channels": func(s *script) {
			three, kept := event(s.reader, s.three), event(s.reader, s.kept)
			*three, *kept = *kept, *three
		},
		"a pmessage first": func(s *script) {
			insert(s.reader, s.two, history.Event{Kind: history.Pmessage, Name: "*", Publish: s.two.ID})
		},
	},
	"duplicates": {
		"a repeat": func(s *script) { insert(s.reader, s.two, *event(s.reader, s.two)) },
	},
	"holes": {
		"one in the middle": func(s *script) { drop(s.reader, s.two) },
		"the last":          func(s *script) { drop(s.reader, s.three) },
		"one before a cut":  func(s *script) { endBefore(s.reader, s.kept, history.SlowConsumer); drop(s.reader, s.two) },
	},
	"endings": {
		"no reason and no fault": func(s *script) { s.reader.Ending = history.Broken },
		"another client's fault": func(s *script) { s.reader.Ending = history.Broken; s.fault(history.Cut, s.first) },
		"another node's death":   func(s *script) { s.reader.Ending = history.Broken; s.fault(history.Kill, s.reader).Node = 1 },
		"a fault long before": func(s *script) {
			s.reader.Ending = history.Broken
			s.fault(history.Cut, s.reader).End -= 10 * time.Second
		},
		"no reason at a SIGTERM":   func(s *script) { s.reader.Ending = history.Broken; s.fault(history.Terminate, s.reader) },
		"a shutdown that was none": func(s *script) { s.reader.Ending = history.ShuttingDown },
		"a denial with no reload":  func(s *script) { s.publisher.Ending = history.Denied },
		"replaced by nobody":       func(s *script) { s.consumer.Ending = history.Replaced },
		"unavailable by itself":    func(s *script) { s.reader.Ending = history.Unavailable },
		"a hang":                   func(s *script) { s.reader.Ending = history.Hung; s.fault(history.Stall, s.reader) },
	},
	"counts": {
		"too few":                  func(s *script) { s.two.Receivers = 1 },
		"a group counted twice":    func(s *script) { s.two.Receivers = 3 },
		"a receiver that has left": func(s *script) { s.late.Receivers = 1 },
	},
	"groups": {
		"two copies": func(s *script) { insert(s.second, s.two, *event(s.first, s.one)) },
		"no copy":    func(s *script) { drop(s.second, s.two) },
	},
	"healthy": {
		"a reader that kept up": func(s *script) { endBefore(s.reader, s.one, history.SlowConsumer) },
		"another's stall":       func(s *script) { endBefore(s.reader, s.one, history.SlowConsumer); s.fault(history.Stall, s.first) },
		"a buffer with room":    func(s *script) { endBefore(s.reader, s.kept, history.SlowConsumer); s.fault(history.Stall, s.reader) },
	},
	"pacing": {
		"another's stall that spreads": func(s *script) { s.late.End += 3 * time.Second; s.fault(history.FreezeReader, s.reader) },
		"no answer before leaving":     func(s *script) { s.late.End = history.Never },
	},
	"durables": {
		"never delivered":   func(s *script) { drop(s.consumer, s.kept) },
		"never redelivered": func(s *script) { event(s.consumer, s.kept).Acked = false },
		"not stored":        func(s *script) { s.kept.Stored = 0 },
		"a sequence reused": func(s *script) { s.storeAnother(7) },
		"out of order":      func(s *script) { s.storeAnother(6) },
		"back after a detach": func(s *script) {
			s.consumer.Ending = history.Detached
			s.consumeAgain()
		},
	},
	"isolation": {
		"a bad message accepted": func(s *script) { s.bad.Refusal = "" },
		"its neighbour refused":  func(s *script) { s.late.Refusal = history.TooLarge },
		"a bad name accepted":    func(s *script) { s.reader.Commands[0].Bad = true },
		"a good name rejected": func(s *script) {
			s.reader.Events[1].Kind, s.reader.Events[1].Reason = history.Rejected, history.Invalid
		},
	},
	"rights": {
		"a right that was revoked": func(s *script) { s.fault(history.Revoke, s.publisher).Until = s.clock },
		"a right that was not":     func(s *script) { s.guarded.Refusal = history.Denied },
		"a leak": func(s *script) {
			s.publisher.Guest, s.reader.Guest = false, true
			s.deliver(s.reader, history.Message, history.Guarded, s.guarded)
			s.fault(history.Revoke, s.reader).Until = s.tick()
		},
	},
	"servers": {
		"a crash": func(s *script) { s.Incidents = []string{"node-0 ended by itself"} },
	},
	"coverage": {
		"too little done": func(*script) {},
	},
}

// storeAnother has the consumer ack a later publish, under the given sequence.
func (s *script) storeAnother(sequence uint64) {
	p := s.publish("kept.c", 0)
	e := s.deliver(s.consumer, history.Delivery, "", p)
	p.Stored, e.Sequence, e.Acked = 1, sequence, true
}

// consumeAgain has a later session get what the consumer has acked.
func (s *script) consumeAgain() {
	again := s.open("consumer")
	again.Durable, again.Events = "d", slices.Clone(s.consumer.Events)
}

func TestEachCheckerCatchesItsPlantedFaults(t *testing.T) {
	for i, result := range check.All(&newScript().History) {
		if len(planted[result.Checker]) == 0 {
			t.Errorf("no fault is planted for %s", result.Checker)
		}
		for name, plant := range planted[result.Checker] {
			t.Run(result.Checker+"/"+name, func(t *testing.T) {
				s := newScript()
				if plant(s); len(check.All(&s.History)[i].Violations) == 0 {
					t.Error("it found no violation")
				}
			})
		}
	}
}

func TestWhatThePromisesAllowRaisesNoAlarm(t *testing.T) {
	for name, change := range map[string]func(*script){
		"a faultless run": func(*script) {},
		"a stalled reader cut after a prefix": func(s *script) {
			endBefore(s.reader, s.two, history.SlowConsumer)
			s.fault(history.Stall, s.reader)
		},
		"a reader cut on a paused machine": func(s *script) {
			endBefore(s.reader, s.two, history.SlowConsumer)
			s.fault(history.Pause, s.reader).Client = ""
		},
		"a reader that took long to reach its cut": func(s *script) {
			endBefore(s.reader, s.two, history.SlowConsumer)
			s.fault(history.Stall, s.reader).End = s.two.Start
		},
		"a member cut off with its copy": func(s *script) {
			endBefore(s.second, s.two, history.Broken)
			s.fault(history.Cut, s.second)
		},
		"no reason for a reader frozen through a shutdown": func(s *script) {
			endBefore(s.reader, s.two, history.Broken)
			s.fault(history.Terminate, s.reader)
			s.fault(history.FreezeReader, s.reader)
		},
		"a publish that overlaps the subscribe, missed": func(s *script) {
			s.one.Start, s.one.Receivers = s.reader.Commands[0].At, 1
			s.fault(history.Stall, s.publisher)
			drop(s.reader, s.one)
		},
		"an unanswered publish, delivered to some": func(s *script) {
			s.three.End = history.Never
			drop(s.reader, s.three)
			s.fault(history.Cut, s.publisher)
		},
		"a late answer to a stalled publisher": func(s *script) { s.late.End += 3 * time.Second; s.fault(history.Stall, s.publisher) },
		"a late answer to a publisher whose messages keep arriving": func(s *script) {
			s.three.End = event(s.reader, s.three).At + time.Second
		},
		"a late answer from a cluster": func(s *script) { s.late.End += 3 * time.Second; s.Nodes = 3 },
		"a subscription that was never confirmed, counted": func(s *script) {
			s.first.Commands = append(s.first.Commands, history.Command{At: s.late.Start, Kind: history.Subscribe, Names: []string{"a"}})
			s.late.Receivers = 1
		},
		"a node that delivered and died before it was counted": func(s *script) {
			s.Nodes, s.three.Receivers = 3, 1
			endBefore(s.reader, s.kept, history.Broken)
			s.fault(history.Kill, s.reader)
		},
		"an unsubscribe from all":            func(s *script) { s.first.Commands[1].Names = nil },
		"a redelivery after a broken stream": (*script).consumeAgain,
		"a denial during a reload": func(s *script) {
			s.guarded.Refusal = history.Denied
			s.fault(history.Revoke, s.publisher)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			change(s)
			for _, result := range check.All(&s.History) {
				if result.Checker != "coverage" && len(result.Violations) > 0 {
					t.Errorf("%s: %s", result.Checker, strings.Join(result.Violations, "\n"))
				}
			}
		})
	}
}

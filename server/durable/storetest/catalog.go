package storetest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

var catalogTests = []test{
	{name: "SettingsSurviveARestart", run: func(h *Harness) {
		want := durable.Settings{
			Name: "a.>.b é", Channels: []string{"x", "y"}, Patterns: []string{"z*"},
			MaxBytes: 5000, DropOldest: true, MaxFailures: 3, AckTimeout: time.Hour,
		}
		given := want
		given.Channels = []string{"y", "x", "y"}
		h.Put(given)
		h.Reopen()
		if got := h.Status(want.Name).Settings; !reflect.DeepEqual(got, want) {
			h.Fatalf("got %+v, want %+v", got, want)
		}
		h.Publish("zed", "1")
		h.WantBacklog(want.Name, 1)
	}},

	{name: "PutChangesTheRoutesAndKeepsTheQueue", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", Channels: []string{"old"}, Patterns: []string{"o*", "both*"}})
		h.Publish("old", "1")
		h.Put(durable.Settings{Name: "d", Channels: []string{"new"}, Patterns: []string{"both*"}})
		if h.Store.Append(Messages("old", "lost"), nil) != nil {
			h.Fatal("the old channel still matches")
		}
		h.Publish("new", "2")
		h.Publish("both", "3")
		h.Attach("d", "", 0).Want("1", "2", "3")
	}},

	{name: "BadSettingsAreRefusedByName", run: func(h *Harness) {
		channel := []string{"c"}
		for word, settings := range map[string]durable.Settings{
			"name":         {Channels: channel},
			"reserved":     {Name: "d.dead", Channels: channel},
			"a channel":    {Name: "d"},
			"max_bytes":    {Name: "d", Channels: channel, MaxBytes: -1},
			"max_failures": {Name: "d", Channels: channel, MaxFailures: -1},
			"ack_timeout":  {Name: "d", Channels: channel, AckTimeout: -1},
			"64":           {Name: "d", Patterns: []string{strings.Repeat("a?", 65)}},
		} {
			_, err := h.Store.Put(h.Ctx, settings)
			h.Refused(err, durable.ErrInvalid, word)
		}
		if durables := h.Store.Stats().Durables; durables != 0 {
			h.Fatalf("%d durables were created", durables)
		}
	}},

	{name: "LimitsRefuseOnlyWhatIsNew", options: durable.Options{MaxDurables: 2, MaxAlikePatterns: 2}, run: func(h *Harness) {
		h.Put(durable.Settings{Name: "a", Patterns: []string{"*1*"}})
		h.Put(durable.Settings{Name: "b", Patterns: []string{"*1*"}})
		_, err := h.Store.Put(h.Ctx, durable.Settings{Name: "c", Channels: []string{"c"}})
		h.Refused(err, durable.ErrLimit, `"c"`, "2")
		_, err = h.Store.Put(h.Ctx, durable.Settings{Name: "b", Patterns: []string{"*2*", "*3*"}})
		h.Refused(err, durable.ErrLimit, `"b"`, "*3*")
		if h.Store.Append(Messages("2", "lost"), nil) != nil {
			h.Fatal("a refused change left a pattern behind")
		}
		h.Publish("1", "kept")
		h.WantBacklog("b", 1)

		var many []string
		for i := range durable.MaxNames + 1 {
			many = append(many, fmt.Sprint(i))
		}
		_, err = h.Store.Put(h.Ctx, durable.Settings{Name: "b", Channels: many})
		h.Refused(err, durable.ErrLimit, fmt.Sprint(durable.MaxNames))
	}},

	{name: "OneAttachCreatesAndLaterOnesMustAgree", run: func(h *Harness) {
		attach := func(settings durable.Settings) error {
			settings.Name = "d"
			c, _, err := h.Store.Attach(h.Ctx, durable.Attachment{Settings: settings})
			if err != nil {
				return err
			}
			return c.Detach(durable.Detached)
		}
		h.Refused(attach(durable.Settings{}), durable.ErrNotFound, `"d"`)
		h.Must(attach(durable.Settings{Channels: []string{"a", "b"}, MaxFailures: 3}))
		h.Must(attach(durable.Settings{Channels: []string{"b", "a"}}))
		h.Must(attach(durable.Settings{}))
		for word, settings := range map[string]durable.Settings{
			"channels":     {Channels: []string{"a"}},
			"patterns":     {Channels: []string{"a", "b"}, Patterns: []string{"*"}},
			"max_bytes":    {MaxBytes: 1},
			"drop_oldest":  {DropOldest: true},
			"max_failures": {MaxFailures: 4},
			"ack_timeout":  {AckTimeout: time.Second},
		} {
			h.Refused(attach(settings), durable.ErrConflict, `"d"`, word)
		}
	}},

	{name: "ListPagesInOrderOfName", run: func(h *Harness) {
		for _, name := range []string{"d", "b", "e", "a", "c"} {
			h.Put(durable.Settings{Name: name})
		}
		listed, err := h.Store.List(h.Ctx, "a", 2, func(s *durable.Settings) bool { return s.Name != "c" })
		h.Must(err)
		var names []string
		for _, status := range listed {
			names = append(names, status.Settings.Name)
		}
		if want := []string{"b", "d"}; !slices.Equal(names, want) {
			h.Fatalf("got %q, want %q", names, want)
		}
	}},

	{name: "DeleteEndsConsumersAndForgetsTheQueue", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2")
		r := h.Attach("d", "", 1)
		r.Want("1")
		h.Must(h.Store.Delete(h.Ctx, "d"))
		r.WantEnd(durable.ErrNotFound, `"d"`)
		h.Refused(h.Store.Delete(h.Ctx, "d"), durable.ErrNotFound)

		h.Reopen()
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "3")
		h.Attach("d", "", 0).Want("3")
	}},

	{name: "CloseEndsConsumersAndRefusesWork", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		r, closed := h.Attach("d", "", 0), h.Store
		h.Reopen()
		r.WantEnd(durable.ErrUnavailable)
		_, err := closed.Put(h.Ctx, durable.Settings{Name: "e", Channels: []string{"e"}})
		h.Refused(err, durable.ErrUnavailable)
		commit := closed.Append(Messages("d", "1"), nil)
		if err = commit.Wait(h.Ctx); err == nil {
			_, err = commit.Outcome(0)
		}
		h.Refused(err, durable.ErrUnavailable)
	}},

	{name: "StatsSumUpAllDurables", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "a", MaxBytes: 100})
		h.Put(durable.Settings{Name: "b"})
		start := time.Now()
		h.Publish("a", strings.Repeat("x", 49))
		h.Publish("b", "1", "2")
		h.Reopen()
		h.Attach("b", "", 0).Want("1", "2")
		got := h.Store.Stats()
		if got.OldestAge <= 0 || got.OldestAge > time.Since(start)+time.Second {
			h.Errorf("the oldest message is %v old", got.OldestAge)
		}
		got.OldestAge = 0
		if want := (durable.Stats{Durables: 2, Consumers: 1, Backlog: 3, BacklogBytes: 54, Fullest: 0.5}); got != want {
			h.Fatalf("got %+v, want %+v", got, want)
		}
	}},
}

package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// maxShownTopics is how many subscriptions of a subscriber or durable are named.
const maxShownTopics = 3

// A status is all that the page shows. page/status.js has the same types.
type status struct {
	Milliseconds int64   `json:"milliseconds"`
	Published    int64   `json:"published"`
	Deliveries   int64   `json:"deliveries"`
	Unheard      int64   `json:"unheard"`
	Refused      int64   `json:"refused"`
	PacedSeconds float64 `json:"pacedSeconds"`
	Backlog      int64   `json:"backlog"`
	Buffered     int64   `json:"buffered"`
	// BufferLimit is that of one subscriber.
	BufferLimit int `json:"bufferLimit"`

	Channels    table[nameRow]       `json:"channels"`
	Patterns    table[nameRow]       `json:"patterns"`
	Subscribers table[subscriberRow] `json:"subscribers"`
	Durables    table[durableRow]    `json:"durables"`
	Cuts        table[cutRow]        `json:"cuts"`
}

type nameRow struct {
	Name        string `json:"name"`
	Subscribers int    `json:"subscribers"`
}

type peerRow struct {
	Client   string `json:"client"`
	User     string `json:"user"`
	Address  string `json:"address"`
	Protocol string `json:"protocol"`
}

type subscriberRow struct {
	peerRow
	Topics   table[string] `json:"topics"`
	Buffered int           `json:"buffered"`
}

type durableRow struct {
	Name       string        `json:"name"`
	Topics     table[string] `json:"topics"`
	Consumers  int           `json:"consumers"`
	Backlog    int64         `json:"backlog"`
	Bytes      int64         `json:"bytes"`
	Limit      int64         `json:"limit"`
	DropOldest bool          `json:"dropOldest"`
}

type cutRow struct {
	peerRow
	Milliseconds int64         `json:"milliseconds"`
	Reason       broker.Reason `json:"reason"`
	Detail       string        `json:"detail"`
}

// serveStatus keeps the channels, patterns and durables whose names hold the
// filter parameter, in any letter case.
func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request, admin broker.Admin) {
	filter := strings.ToLower(strings.TrimSpace(r.FormValue("filter")))
	wanted := func(name string) bool { return filter == "" || strings.Contains(strings.ToLower(name), filter) }
	stats, now := s.broker.Stats(), time.Now()
	subscribers := admin.FurthestBehind(maxRows)
	durables, err := admin.Durables(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status{ // fails only if the client has gone
		Milliseconds: now.UnixMilli(),
		Published:    stats.Published,
		Deliveries:   stats.Deliveries,
		Unheard:      stats.Unheard,
		Refused:      sum(stats.Refused),
		PacedSeconds: stats.Paced.Seconds(),
		Backlog:      stats.Durables.Backlog,
		Buffered:     stats.BufferedBytes,
		BufferLimit:  s.broker.Config().Hub.BufferBytes,
		Channels:     nameTable(admin, hub.Channel, wanted),
		Patterns:     nameTable(admin, hub.Pattern, wanted),
		Subscribers:  subscriberTable(subscribers, stats.Subscribers),
		Durables:     durableTable(durables, wanted),
		Cuts:         cutTable(stats.RecentCuts, int(sum(stats.Cuts))),
	})
}

func sum(counts map[broker.Reason]int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}

// nameTable puts the names with the most subscribers first.
func nameTable(admin broker.Admin, kind hub.Kind, wanted func(string) bool) table[nameRow] {
	names := newTable[nameRow]()
	for name, subscribers := range admin.Names(kind) {
		if wanted(name) {
			names.add(nameRow{name, subscribers}, func(a, b nameRow) int {
				return cmp.Or(cmp.Compare(b.Subscribers, a.Subscribers), cmp.Compare(a.Name, b.Name))
			})
		}
	}
	return names
}

func subscriberTable(subscribers []broker.SubscriberInfo, total int) table[subscriberRow] {
	shown := newTable[subscriberRow]()
	shown.Total = max(total, len(subscribers))
	for _, s := range subscribers {
		var names []string
		for _, topic := range s.Topics {
			names = append(names, topic.Name)
		}
		shown.Rows = append(shown.Rows, subscriberRow{describe(s.Peer, s.User), topicTable(names, s.Count), s.BufferedBytes})
	}
	return shown
}

// durableTable puts the fullest first.
func durableTable(durables []durable.Status, wanted func(string) bool) table[durableRow] {
	share := func(d *durable.Status) float64 { return float64(d.BacklogBytes) / float64(d.LimitBytes) }
	fullest := newTable[*durable.Status]()
	for i := range durables {
		if wanted(durables[i].Settings.Name) {
			fullest.add(&durables[i], func(a, b *durable.Status) int {
				return cmp.Or(cmp.Compare(share(b), share(a)), cmp.Compare(a.Settings.Name, b.Settings.Name))
			})
		}
	}
	shown := newTable[durableRow]()
	shown.Total = fullest.Total
	for _, d := range fullest.Rows {
		names := slices.Concat(d.Settings.Channels, d.Settings.Patterns)
		shown.Rows = append(shown.Rows, durableRow{
			Name: d.Settings.Name, Topics: topicTable(names, len(names)), Consumers: d.Consumers,
			Backlog: d.Backlog, Bytes: d.BacklogBytes, Limit: d.LimitBytes, DropOldest: d.Settings.DropOldest,
		})
	}
	return shown
}

// cutTable puts the newest first.
func cutTable(recent []broker.Cut, total int) table[cutRow] {
	shown := newTable[cutRow]()
	shown.Total = total
	for _, cut := range slices.Backward(recent[max(0, len(recent)-maxRows):]) {
		shown.Rows = append(shown.Rows, cutRow{describe(cut.Peer, cut.User), cut.Time.UnixMilli(), cut.Cause.Reason, cut.Cause.Detail})
	}
	return shown
}

func topicTable(names []string, total int) table[string] {
	return table[string]{Rows: append([]string{}, names[:min(len(names), maxShownTopics)]...), Total: total}
}

func describe(peer broker.Peer, user string) peerRow {
	return peerRow{Client: peer.Client, User: user, Address: peer.Address, Protocol: peer.Protocol}
}

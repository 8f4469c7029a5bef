package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

type table struct {
	Total int
	Rows  []struct{ Name string }
}

func (s *site) status(query string) (status struct{ Channels, Durables table }, size int) {
	body := s.expect(http.StatusOK, "/status.json"+query).body
	if err := json.Unmarshal([]byte(body), &status); err != nil {
		s.t.Fatal(err)
	}
	return status, len(body)
}

func (t table) String() string {
	return fmt.Sprint(len(t.Rows), " of ", t.Total, t.Rows[:min(len(t.Rows), 3)])
}

func TestAmongManyChannelsThePageGetsOnlyTheBusiest(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.subscribeMany("gateway", "User.%05d", 100_000)
	s.subscribe("second", "User.99999", "User.54321")
	s.subscribe("third", "User.99999")
	for query, want := range map[string]string{
		"":                    "25 of 100000 [{User.99999} {User.54321} {User.00000}]",
		"?filter=+uSER.5432+": "10 of 10 [{User.54321} {User.54320} {User.54322}]",
		"?filter=*":           "0 of 0 []",
	} {
		if got, size := s.status(query); got.Channels.String() != want || size > 10_000 {
			t.Errorf("%q: %v in %d bytes, want %s", query, got.Channels, size, want)
		}
	}
}

func TestDurablesAreShownFullestFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for i := range 30 {
		s.putDurable(&pubsubv1.Durable{Name: fmt.Sprint("d", i), Channels: []string{"orders"}, MaxBytes: int64(10_000 - 100*i)})
	}
	s.publish("orders", 1, 1000)
	if got, _ := s.status(""); got.Durables.String() != "25 of 30 [{d29} {d28} {d27}]" {
		t.Errorf("got %v", got.Durables)
	}
}

func BenchmarkStatusWith100000Channels(b *testing.B) {
	s := newSite(b)
	s.subscribeMany("gateway", "user.%d.inbox", 100_000)
	for b.Loop() {
		s.expect(http.StatusOK, "/status.json")
	}
}

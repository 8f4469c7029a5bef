package console_test

import (
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// scrape returns each sample by its name and labels.
func (s *site) scrape() map[string]float64 {
	samples := map[string]float64{}
	for line := range strings.Lines(s.expect(http.StatusOK, "/metrics").body) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' {
			samples[line[:space]] = must(strconv.ParseFloat(strings.TrimSpace(line[space:]), 64))
		}
	}
	return samples
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.subscribe("first", "news", "sport")
	s.subscribe("second", "n*")
	s.putDurable(&pubsubv1.Durable{Name: "billing", Channels: []string{"orders"}, MaxBytes: 10_000})
	s.publish("news", 3, 10)
	s.publish("void", 4, 10)
	s.publish("orders", 5, 4000)
	s.publish("", 1, 10)

	got := s.scrape()
	for name, want := range map[string]float64{
		"pubsub_published_total": 9, "pubsub_deliveries_total": 6, "pubsub_stored_total": 2, "pubsub_unheard_total": 4,
		`pubsub_refused_total{reason="REASON_BACKLOG_FULL"}`: 3, `pubsub_refused_total{reason="REASON_INVALID"}`: 1,
		`pubsub_cuts_total{reason="REASON_SLOW_CONSUMER"}`: 0, "pubsub_paced_seconds_total": 0,
		"pubsub_subscribers": 2, "pubsub_subscriptions": 3, "pubsub_patterns": 1, "pubsub_buffer_limit_bytes": 1 << 30,
		"pubsub_durables": 1, "pubsub_consumers": 0, "pubsub_backlog_messages": 2, "pubsub_cluster_nodes": 1,
		"pubsub_backlog_fullest_ratio": got["pubsub_backlog_bytes"] / 10_000,
		`grpc_server_handled_total{grpc_code="OK",grpc_method="Publish",grpc_service="pubsub.v1.PubSub",grpc_type="unary"}`: 9,
	} {
		if value, found := got[name]; !found || value != want {
			t.Errorf("%s is %v (found: %t), want %v", name, value, found, want)
		}
	}
	for _, name := range []string{"pubsub_backlog_bytes", "pubsub_backlog_age_seconds", "pubsub_fsync_duration_seconds_count", "go_goroutines"} {
		if got[name] <= 0 {
			t.Errorf("%s is %v", name, got[name])
		}
	}
}

func TestMetricsShowASlowSubscriberAndHoldNoName(t *testing.T) {
	t.Parallel()
	s := newSite(t, smallBuffer, withUsers)
	s.subscribe("private-client", "private-channel")
	s.putDurable(&pubsubv1.Durable{Name: "private-durable", Patterns: []string{"private-*"}})
	before := len(s.scrape())
	s.publish("private-channel", 8, 50_000)
	if buffered := s.scrape()["pubsub_buffered_bytes"]; buffered < 50_000 {
		t.Errorf("%v bytes are buffered", buffered)
	}
	s.cut("private-laggard")
	if text := s.expect(http.StatusOK, "/metrics").body; strings.Contains(text, "private") || strings.Contains(text, "shop") {
		t.Error("a name is among the metrics")
	}
	if after := len(s.scrape()); after != before {
		t.Errorf("%d series became %d", before, after)
	}
}

func TestAlertsAndTheManualAgreeWithTheMetrics(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("news", 1, 1) // so that gRPC has started
	served := s.expect(http.StatusOK, "/metrics").body
	manual := string(must(os.ReadFile("../../../docs/operating.md")))
	alerts := string(must(os.ReadFile("../../../deploy/alerts.yaml")))

	named := regexp.MustCompile(`\b(pubsub|grpc_server)_[a-z_]+(\{reason="\w+"\})?`)
	for _, text := range []string{alerts, manual} {
		names := named.FindAllString(text, -1)
		if len(names) == 0 {
			t.Errorf("%.40q names no metric", text)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + regexp.QuoteMeta(name) + `[ {]`).MatchString(served) {
				t.Errorf("%s is not served", name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`(?:# TYPE |alert: )((?i:pubsub)\w+)`).FindAllStringSubmatch(served+alerts, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("%s is not in the manual", match[1])
		}
	}
}

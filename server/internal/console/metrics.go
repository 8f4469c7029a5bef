package console

import (
	"net/http"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// maxScrapes bounds the work that callers with no credentials can ask for at once.
const maxScrapes = 4

// Metrics are the figures that are recorded as things happen. The broker counts
// the rest itself.
type Metrics struct {
	// Calls counts and times gRPC calls.
	Calls *grpcprom.ServerMetrics
	syncs prometheus.Histogram
}

// NewMetrics returns metrics that belong to no global registry.
func NewMetrics() *Metrics {
	buckets := prometheus.ExponentialBuckets(50e-6, 4, 10)
	return &Metrics{
		Calls: grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram(grpcprom.WithHistogramBuckets(buckets))),
		syncs: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "pubsub_fsync_duration_seconds", Help: "Time for a write of durable messages to reach the disk.", Buckets: buckets,
		}),
	}
}

// ObserveSync records one write of the store.
func (m *Metrics) ObserveSync(took time.Duration) { m.syncs.Observe(took.Seconds()) }

func (m *Metrics) handler(b *broker.Broker) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.Calls, m.syncs,
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(b.Stats(), out) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

func collect(s broker.Stats, out chan<- prometheus.Metric) {
	emitter := func(kind prometheus.ValueType) func(name string, value float64, help string) {
		return func(name string, value float64, help string) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
		}
	}
	counter, gauge := emitter(prometheus.CounterValue), emitter(prometheus.GaugeValue)
	// The expected reasons start at zero, or increase() would miss the first of each.
	byReason := func(name string, counts map[broker.Reason]int64, help string, expected ...broker.Reason) {
		for _, reason := range expected {
			counts[reason] += 0
		}
		description := prometheus.NewDesc(name, help, []string{"reason"}, nil)
		for reason, count := range counts {
			out <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, float64(count), string(reason))
		}
	}

	counter("pubsub_published_total", float64(s.Published), "Messages accepted from publishers.")
	counter("pubsub_deliveries_total", float64(s.Deliveries), "Messages handed to live subscribers, once for each receiver.")
	counter("pubsub_stored_total", float64(s.Stored), "Messages put in durables, once for each durable.")
	counter("pubsub_unheard_total", float64(s.Unheard), "Messages that reached no subscriber and no durable.")
	counter("pubsub_paced_seconds_total", s.Paced.Seconds(), "Time that publishers have waited for slow subscribers.")
	byReason("pubsub_refused_total", s.Refused, "Messages that were not published.",
		broker.Invalid, broker.TooLarge, broker.Denied, broker.LimitReached, broker.BacklogFull, broker.Unavailable)
	byReason("pubsub_cuts_total", s.Cuts, "Subscribers and consumers that the server ended, other than at shutdown.",
		broker.SlowConsumer, broker.Denied, broker.Unauthenticated, broker.Unavailable)

	gauge("pubsub_cluster_nodes", float64(s.Nodes), "Nodes that this one sees, itself included; 0 while it is out of its cluster.")
	gauge("pubsub_subscribers", float64(s.Subscribers), "Streams that hold a subscription.")
	gauge("pubsub_subscriptions", float64(s.Subscriptions), "Channels plus patterns, over all subscribers.")
	gauge("pubsub_patterns", float64(s.Patterns), "Distinct patterns that have a subscriber.")
	gauge("pubsub_buffered_bytes", float64(s.BufferedBytes), "Memory of all subscribers' buffers.")
	gauge("pubsub_buffer_limit_bytes", float64(s.BufferLimitBytes), "Memory of all buffers past which the furthest behind is cut.")

	gauge("pubsub_durables", float64(s.Durables.Durables), "Durables.")
	gauge("pubsub_consumers", float64(s.Durables.Consumers), "Consumers attached to durables.")
	gauge("pubsub_backlog_messages", float64(s.Durables.Backlog), "Unacknowledged messages in all durables.")
	gauge("pubsub_backlog_bytes", float64(s.Durables.BacklogBytes), "Size of the unacknowledged messages in all durables.")
	gauge("pubsub_backlog_age_seconds", s.Durables.OldestAge.Seconds(), "Age of the oldest unacknowledged message.")
	gauge("pubsub_backlog_fullest_ratio", s.Durables.Fullest, "Largest share of its limit used by a durable that refuses publishes when full.")
}

// Package console shows operators what a broker is doing, over HTTP.
package console

import (
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
)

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

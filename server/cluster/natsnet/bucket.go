package natsnet

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natsutil"
)

const (
	// keyTTL only clears away what is long dead.
	keyTTL = time.Minute
	// separateEvery is how often one member looks at who leads the buckets.
	separateEvery = time.Second
)

func openBucket(ctx context.Context, js jetstream.JetStream, name string) (jetstream.KeyValue, error) {
	config := jetstream.KeyValueConfig{
		Bucket:      name,
		Description: "The leases of pubsub's nodes",
		// A slow or full disk must not take the nodes down with it.
		Storage: jetstream.MemoryStorage,
		// A renewal outlives the next ones, so that a new watcher cannot miss a member.
		History:  16,
		TTL:      keyTTL,
		MaxBytes: 8 << 20,
	}
	bucket, err := js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		err = natsutil.WithReplicas(func(replicas int) (err error) {
			config.Replicas = replicas
			bucket, err = js.CreateKeyValue(ctx, config)
			return err
		})
	}
	return bucket, err
}

// foundCluster reports whether the cluster has surely never had a member before this
// one. It leaves an empty stream, which outlasts the buckets since it is on disk, and
// which JetStream will not create again with another description.
func (m *member) foundCluster(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := m.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:        "pubsub-founded-" + m.network.name,
		Description: "Says that this cluster of pubsub has had a node. The first was " + m.id,
	})
	return err == nil
}

// separateLeaders has a server that leads both buckets hand one over, which takes a
// moment, and the other keeps the leases meanwhile. Only the first member does so.
func (m *member) separateLeaders(ctx context.Context) {
	if !m.first.Load() || m.blind.Load() {
		return
	}
	leaders := map[string]bool{}
	for i := range m.leases {
		stream, err := m.js.Stream(ctx, "KV_"+m.leases[i].bucket.Bucket())
		if err != nil {
			return
		}
		info := stream.CachedInfo()
		if info.Config.Replicas < 3 || info.Cluster == nil || info.Cluster.Leader == "" {
			return
		}
		if leaders[info.Cluster.Leader] {
			// The next look shows whether it worked.
			_, _ = m.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.LEADER.STEPDOWN."+info.Config.Name, nil)
		}
		leaders[info.Cluster.Leader] = true
	}
}

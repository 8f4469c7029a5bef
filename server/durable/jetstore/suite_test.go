package jetstore_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

func opener(tb testing.TB, conn *nats.Conn, cluster string) storetest.Opener {
	return func(options durable.Options) (durable.Store, error) {
		return jetstore.Open(tb.Context(), conn, cluster, options)
	}
}

func TestSuite(t *testing.T) {
	for _, count := range []int{1, 3} {
		t.Run(fmt.Sprint("servers=", count), func(t *testing.T) {
			t.Parallel()
			servers := natstest.Start(t, count)
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				return opener(t, servers.Connect(), rand.Text())
			})
		})
	}
}

package cluster_test

import (
	"testing"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/cluster/natsnet"
	"github.com/pubsub/pubsub/server/internal/conformance"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestThreeNodesAnswerAsOneRedisDoes(t *testing.T) {
	redis := conformance.StartRedis(t)
	var addrs []string
	for _, url := range natstest.Start(t, 3).URLs() {
		addrs = append(addrs, servertest.Listen(t, func(c *server.Config) { c.Cluster = natsnet.New(url, "test") }).Addr())
	}
	conformance.Run(t, conformance.Target{Driver: conformance.RESP2, Addrs: []string{redis}}, conformance.Target{Driver: conformance.GRPC, Addrs: addrs})
}

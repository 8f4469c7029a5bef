package cluster_test

import (
	"net"
	"testing"

	"github.com/pubsub/pubsub/server/internal/conformance"
)

func TestThreeNodesAnswerAsOneRedisDoes(t *testing.T) {
	oracle := conformance.Target{Driver: conformance.RESP2, Addrs: []string{conformance.StartRedis(t)}}
	a, b, c, _ := startCluster(t)
	t.Run("gRPC", func(t *testing.T) {
		conformance.Run(t, oracle, conformance.Target{Driver: conformance.GRPC, Addrs: []string{a.Addr(), b.Addr(), c.Addr()}})
	})
	target := conformance.Target{Driver: conformance.RESP2}
	for _, n := range []*node{a, b, c} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		target.Addrs = append(target.Addrs, listener.Addr().String())
		go func() { _ = n.ServeRedis(listener) }() // until the node shuts down
	}
	t.Run("Redis", func(t *testing.T) { conformance.Run(t, oracle, target) })
}

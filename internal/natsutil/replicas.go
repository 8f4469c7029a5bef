// Package natsutil holds what the users of JetStream in this module have in common.
package natsutil

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes for a number of copies that it cannot place.
const (
	CodeNoPeers      jetstream.ErrorCode = 10005
	CodeNotClustered jetstream.ErrorCode = 10074
)

// WithReplicas calls create with the most copies, up to 3, that NATS has servers
// for, and returns its error. A server that is down counts as a server: a cluster
// never gets a single copy, and a cluster of three never gets two.
func WithReplicas(create func(replicas int) error) error {
	err := create(3)
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	switch {
	case ok && refusal.ErrorCode == CodeNotClustered:
		return create(1)
	case ok && refusal.ErrorCode == CodeNoPeers && !strings.Contains(refusal.Description, ","):
		// Any cause other than the size of the cluster, such as a server that is
		// offline or out of space, is listed after a comma.
		return create(2)
	}
	return err
}

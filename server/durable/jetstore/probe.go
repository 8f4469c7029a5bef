package jetstore

// NATS does not tell a client how much storage its servers have. But it says whether
// they have enough for a new stream of a given size, and does so before it finds that
// it lacks the servers for five copies. This file asks that, to find the limit.

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natsutil"
)

const (
	probeReplicas = 5
	// The limit is looked for between these sizes, to within probePrecision.
	leastRoom, mostRoom = 1 << 10, 1 << 56
	probePrecision      = 1.01

	codeNoStorage jetstream.ErrorCode = 10047
)

// errManyServers ends probing, since each stream that is made skews the next answers.
var errManyServers = errors.New("it has five servers or more: give the account a storage limit, or a full NATS cannot be drained")

// probeLimit returns the storage for one copy, given how much of it is in use.
func (j *journal) probeLimit(ctx context.Context, used int64) (int64, error) {
	room, tooMuch := float64(leastRoom), float64(mostRoom)
	// The first size is harmless if NATS does make the stream.
	for size := room; tooMuch > room*probePrecision; size = math.Sqrt(room * tooMuch) {
		switch fits, err := j.hasRoom(ctx, int64(size)); {
		case err != nil:
			return 0, err
		case fits:
			room = size
		default:
			tooMuch = size
		}
	}
	if cluster := j.stream.CachedInfo().Cluster; cluster == nil || cluster.RaftGroup == "" {
		return int64(room), nil // a lone server does not deduct what is in use
	}
	return int64(room) + used, nil
}

func (j *journal) hasRoom(ctx context.Context, size int64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	name := "pubsub-probe-" + strings.TrimPrefix(j.name, streamPrefix)
	_, err := j.js.CreateStream(ctx, jetstream.StreamConfig{Name: name, MaxBytes: size, Replicas: probeReplicas})
	if err == nil || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		if failure := j.js.DeleteStream(ctx, name); failure != nil && !errors.Is(failure, jetstream.ErrStreamNotFound) {
			return false, failure
		}
		return false, errManyServers
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch refusal.ErrorCode {
		case codeNoStorage:
			return false, nil
		case natsutil.CodeNoPeers, natsutil.CodeNotClustered:
			return !strings.Contains(refusal.Description, "insufficient storage"), nil
		}
	}
	return false, err
}

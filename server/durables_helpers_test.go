package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/servertest"
)

// A disk is a file system in memory whose power can fail, and whose syncs can be
// held back.
type disk struct {
	files    *vfs.MemFS
	syncs    atomic.Int64
	gate     sync.RWMutex
	appended chan struct{} // a token for each batch that the store has taken
}

func newDisk(files *vfs.MemFS) *disk { return &disk{files: files, appended: make(chan struct{}, 1000)} }

func (d *disk) mount(c *server.Config) {
	c.OpenStore = func(options durable.Options) (durable.Store, error) {
		options.OnSync = func(time.Duration) {
			d.gate.RLock()
			defer d.gate.RUnlock()
			d.syncs.Add(1)
		}
		store, err := pebblestore.Open("data", options, pebblestore.WithFS(d.files))
		return watchedStore{store, d}, err
	}
}

// hold keeps every sync from ending until release is called, or the test ends.
func (d *disk) hold(t *testing.T) (release func()) {
	d.gate.Lock()
	release = sync.OnceFunc(d.gate.Unlock)
	t.Cleanup(release)
	return release
}

// afterPowerLoss returns a disk with only what this one has synced.
func (d *disk) afterPowerLoss() *disk { return newDisk(d.files.CrashClone(vfs.CrashCloneCfg{})) }

type watchedStore struct {
	durable.Store
	disk *disk
}

func (s watchedStore) Append(messages []hub.Message, skip []bool) durable.Commit {
	commit := s.Store.Append(messages, skip)
	select {
	case s.disk.appended <- struct{}{}:
	default:
	}
	return commit
}

// A keeper is a peer of a server that has a store. It runs on the real clock, as
// Pebble must.
type keeper struct {
	*peer
	pubsubv1.DurablesClient
	server *servertest.Server
	disk   *disk
}

func newKeeper(t *testing.T, configure ...func(*server.Config)) *keeper {
	t.Parallel()
	return keeperOn(t, newDisk(vfs.NewCrashableMem()), configure...)
}

func keeperOn(t *testing.T, d *disk, configure ...func(*server.Config)) *keeper {
	k := &keeper{server: servertest.New(t, append(configure, d.mount)...), disk: d}
	return k.reconnect(t)
}

// reconnect opens another connection to the same server.
func (k *keeper) reconnect(t *testing.T, options ...grpc.DialOption) *keeper {
	p := connect(t, k.server, options...)
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	t.Cleanup(cancel)
	p.ctx = ctx
	return &keeper{p, pubsubv1.NewDurablesClient(p.conn), k.server, k.disk}
}

// onOrders is a durable of the channel "orders".
func onOrders(name string) *pubsubv1.Durable {
	return &pubsubv1.Durable{Name: name, Channels: []string{"orders"}}
}

func (k *keeper) put(d *pubsubv1.Durable) *pubsubv1.DurableStatus {
	k.t.Helper()
	response, err := k.PutDurable(k.ctx, &pubsubv1.PutDurableRequest{Durable: d})
	if err != nil {
		k.t.Fatal(err)
	}
	return response.GetStatus()
}

// order publishes each payload to "orders", where nobody listens live.
func (k *keeper) order(payloads ...string) {
	k.t.Helper()
	for _, payload := range payloads {
		k.publish("orders", payload, 0)
	}
}

func (k *keeper) wantBacklog(name string, want int64) {
	k.t.Helper()
	listed := must(k.ListDurables(k.ctx, &pubsubv1.ListDurablesRequest{Pattern: name})).GetDurables()
	if len(listed) != 1 || listed[0].Backlog == nil || listed[0].GetBacklog() != want {
		k.t.Fatalf("listed %v, want %s with a backlog of %d", listed, name, want)
	}
}

// invoke makes a unary call of any service, and discards its response.
func (k *keeper) invoke(method string, request any) ending {
	e := ending{t: k.t}
	e.err = k.conn.Invoke(k.ctx, method, request, new(pubsubv1.DeleteDurableResponse), grpc.Trailer(&e.trailer))
	return e
}

// A consumer is one Consume stream, which is read only when a test asks.
type consumer struct {
	t        *testing.T
	stream   pubsubv1.Durables_ConsumeClient
	cancel   context.CancelFunc
	attached *pubsubv1.DurableStatus
	pending  []*pubsubv1.Delivery
	dropped  int64
}

func (k *keeper) consume(requests ...*pubsubv1.ConsumeRequest) *consumer {
	ctx, cancel := context.WithCancel(k.ctx)
	c := &consumer{t: k.t, stream: must(k.Consume(ctx)), cancel: cancel}
	return c.send(requests...)
}

func attaching(attach *pubsubv1.Attach) *pubsubv1.ConsumeRequest {
	return &pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Attach{Attach: attach}}
}

func acking(sequences ...uint64) *pubsubv1.ConsumeRequest {
	return &pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Ack{Ack: &pubsubv1.Ack{Sequences: sequences}}}
}

func nacking(delay *durationpb.Duration, sequences ...uint64) *pubsubv1.ConsumeRequest {
	return &pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Nack{Nack: &pubsubv1.Nack{Sequences: sequences, Delay: delay}}}
}

func byName(name string) *pubsubv1.Attach {
	return &pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: name}}
}

func (k *keeper) attach(attach *pubsubv1.Attach) *consumer {
	k.t.Helper()
	return k.consume(attaching(attach)).confirmed()
}

func (c *consumer) confirmed() *consumer {
	c.t.Helper()
	response, err := c.stream.Recv()
	if c.attached = response.GetAttached(); c.attached == nil {
		c.t.Fatalf("the first response is %v, %v", response, err)
	}
	c.pending = response.GetDeliveries()
	return c
}

// send leaves a failure for the next read to report, with its status.
func (c *consumer) send(requests ...*pubsubv1.ConsumeRequest) *consumer {
	for _, request := range requests {
		_ = c.stream.Send(request)
	}
	return c
}

func (c *consumer) next() *pubsubv1.Delivery {
	c.t.Helper()
	for len(c.pending) == 0 {
		response, err := c.stream.Recv()
		if err != nil {
			c.t.Fatalf("the stream ended: %v", err)
		}
		c.pending, c.dropped = response.GetDeliveries(), c.dropped+response.GetDropped()
	}
	delivery := c.pending[0]
	c.pending = c.pending[1:]
	return delivery
}

// expect reads a delivery for each "payload#attempt", and returns their sequences.
func (c *consumer) expect(descriptions ...string) (sequences []uint64) {
	c.t.Helper()
	for _, want := range descriptions {
		delivery := c.next()
		if got := fmt.Sprintf("%s#%d", delivery.GetMessage().GetPayload(), delivery.GetAttempt()); got != want {
			c.t.Fatalf("got %.100q, want %.100q", got, want)
		}
		sequences = append(sequences, delivery.GetSequence())
	}
	return sequences
}

// rest reads to the end of the stream, and counts the deliveries on the way.
func (c *consumer) rest() (deliveries int, end ending) {
	for deliveries = len(c.pending); ; {
		response, err := c.stream.Recv()
		if err != nil {
			return deliveries, ending{c.t, err, c.stream.Trailer()}
		}
		deliveries += len(response.GetDeliveries())
	}
}

func (c *consumer) end() ending {
	_, end := c.rest()
	return end
}

// detach half-closes, and expects OK with no further delivery.
func (c *consumer) detach() {
	c.t.Helper()
	_ = c.stream.CloseSend()
	if more, end := c.rest(); more > 0 || !errors.Is(end.err, io.EOF) {
		c.t.Fatalf("detaching gave %d more deliveries and %v", more, end.err)
	}
}

// expectHeartbeat shows that the server has nothing to send.
func (c *consumer) expectHeartbeat() {
	c.t.Helper()
	if response, err := c.stream.Recv(); err != nil || len(c.pending) > 0 || response.String() != "" {
		c.t.Fatalf("got %.200s and %v, with %d unread; want a heartbeat", response, err, len(c.pending))
	}
}

func quickHeartbeat(c *server.Config) { c.Heartbeat = 50 * time.Millisecond }

package server_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	invalid      = pubsubv1.Reason_REASON_INVALID
	tooLarge     = pubsubv1.Reason_REASON_TOO_LARGE
	limitReached = pubsubv1.Reason_REASON_LIMIT_REACHED
	slowConsumer = pubsubv1.Reason_REASON_SLOW_CONSUMER
	shuttingDown = pubsubv1.Reason_REASON_SHUTTING_DOWN
)

// simulate runs a test against a server of its own, on a clock that moves only
// when every goroutine waits. Sleeping there takes no time and decides no race.
func simulate(t *testing.T, test func(*testing.T, *servertest.Server), configure ...func(*server.Config)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, servertest.New(t, configure...)) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A peer is one connection, used through the generated stubs.
type peer struct {
	pubsubv1.PubSubClient
	t    *testing.T
	ctx  context.Context
	conn *grpc.ClientConn
}

// smallWindow keeps a client's transport from reading far ahead of its caller.
var smallWindow = grpc.WithStaticStreamWindowSize(64 << 10)

func connect(t *testing.T, s *servertest.Server, options ...grpc.DialOption) *peer {
	// Heartbeats keep a simulation going, so a wait in vain needs a deadline.
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	conn := s.Conn(options...)
	return &peer{pubsubv1.NewPubSubClient(conn), t, ctx, conn}
}

func message(channel, payload string) *pubsubv1.PublishRequest {
	return &pubsubv1.PublishRequest{Channel: channel, Payload: []byte(payload)}
}

func (p *peer) publish(channel, payload string, wantReceivers int32) {
	p.t.Helper()
	response, err := p.Publish(p.ctx, message(channel, payload))
	if err != nil || response.Receivers == nil || response.GetReceivers() != wantReceivers {
		p.t.Fatalf("publish to %.40q: %v, %v; want %d receivers", channel, response, err, wantReceivers)
	}
}

// batch publishes one batch on a stream of its own.
func (p *peer) batch(messages ...*pubsubv1.PublishRequest) *pubsubv1.PublishStreamResponse {
	p.t.Helper()
	stream := must(p.PublishStream(p.ctx))
	defer func() { _ = stream.CloseSend() }()
	return exchange(p.t, stream, messages)
}

func exchange(t *testing.T, stream pubsubv1.PubSub_PublishStreamClient, messages []*pubsubv1.PublishRequest) *pubsubv1.PublishStreamResponse {
	t.Helper()
	_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: messages}) // Recv tells why it failed
	response, err := stream.Recv()
	if err != nil || len(response.GetReceivers()) != len(messages) {
		t.Fatalf("a batch of %d got %d counts, %v", len(messages), len(response.GetReceivers()), err)
	}
	return response
}

// flood publishes count payloads of size bytes, numbered from 0, as fast as the
// server takes them. It returns the sum of their receivers.
func (p *peer) flood(channel string, count, size int) (receivers int) {
	p.t.Helper()
	stream := must(p.PublishStream(p.ctx))
	defer func() { _ = stream.CloseSend() }()
	batch := make([]*pubsubv1.PublishRequest, max(1, 256<<10/size))
	for i := range batch {
		batch[i] = &pubsubv1.PublishRequest{Channel: channel, Payload: make([]byte, size)}
	}
	for sent := 0; sent < count; sent += len(batch) {
		batch = batch[:min(len(batch), count-sent)]
		for i, m := range batch {
			binary.BigEndian.PutUint32(m.Payload, uint32(sent+i))
		}
		for _, n := range exchange(p.t, stream, batch).GetReceivers() {
			receivers += int(n)
		}
	}
	return receivers
}

func (p *peer) subscribers(channel string) int32 {
	response := must(p.CountSubscribers(p.ctx, &pubsubv1.CountSubscribersRequest{Channels: []string{channel}}))
	return response.GetChannels()[0].GetSubscribers()
}

func (p *peer) patterns() int32 {
	return must(p.CountPatterns(p.ctx, &pubsubv1.CountPatternsRequest{})).GetPatterns()
}

// numbered returns count names made from a format with one number in it.
func numbered(format string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}

// An ending is how a call ended.
type ending struct {
	t       *testing.T
	err     error
	trailer metadata.MD
}

// call makes a unary call of the PubSub service, and discards its response.
func (p *peer) call(method string, request any, options ...grpc.CallOption) ending {
	e := ending{t: p.t}
	e.err = p.conn.Invoke(p.ctx, "/pubsub.v1.PubSub/"+method, request, new(pubsubv1.CountPatternsRequest),
		append(options, grpc.Trailer(&e.trailer))...)
	return e
}

// is checks the code, the reason in both its places, and words of the message.
func (e ending) is(code codes.Code, reason pubsubv1.Reason, words ...string) {
	e.t.Helper()
	got := status.Convert(e.err)
	var detailed string
	for _, detail := range got.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			detailed = info.GetReason()
		}
	}
	trailer := strings.Join(e.trailer.Get("pubsub-reason"), ",")
	if got.Code() != code || detailed != reason.String() || trailer != reason.String() {
		e.t.Fatalf("got %v with detail %q and trailer %q; want %v and %v", e.err, detailed, trailer, code, reason)
	}
	mentions(e.t, got.Message(), words...)
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q does not mention %q", text, word)
		}
	}
}

package server_test

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

// rawCodec sends bytes as they are, which generated code would refuse to.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) ([]byte, error) {
	if raw, ok := v.([]byte); ok {
		return raw, nil
	}
	return proto.Marshal(v.(proto.Message))
}

func (rawCodec) Unmarshal(data []byte, v any) error { return proto.Unmarshal(data, v.(proto.Message)) }

var (
	sendRaw   = grpc.WithDefaultCallOptions(grpc.ForceCodec(rawCodec{}))
	truncated = []byte{0x0a, 0x05, 'a'}
)

// spoil encodes a message, with a byte that is not UTF-8 in place of each "~".
func spoil(m proto.Message) []byte {
	return bytes.ReplaceAll(must(proto.Marshal(m)), []byte("~"), []byte{0xff})
}

func TestInvalidUTF8FailsOnlyItsMessage(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		sub := connect(t, s).open().send(psubscribe("*")).expect("psubscribe * 1")
		p := connect(t, s, sendRaw)
		stream := must(p.PublishStream(p.ctx))
		for _, bad := range []*pubsubv1.PublishRequest{
			{Channel: "caf~"},
			{Channel: "c", Text: "caf~"},
			{Channel: "c", Headers: map[string]string{"caf~": "v"}},
			{Channel: "c", Headers: map[string]string{"k": "caf~"}},
		} {
			p.call("Publish", spoil(bad)).is(codes.InvalidArgument, invalid, "UTF-8")

			_ = stream.SendMsg(spoil(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{bad, message("c", "good")}}))
			response := must(stream.Recv())
			if failures := response.GetFailures(); len(failures) != 1 || failures[0].GetReason() != invalid || !slices.Equal(response.GetReceivers(), []int32{0, 1}) {
				t.Fatalf("%v: got %v", bad, response)
			}
			mentions(t, response.GetFailures()[0].GetDetail(), "UTF-8")
			sub.expect("pmessage * c good").expectNothing()
		}
	})
}

func TestInvalidUTF8FailsOnlyItsName(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, sendRaw)
		sub := p.open().send(spoil(subscribe("caf~", "good")))
		if name := sub.expectRejection(invalid, "UTF-8").GetName(); name != "caf\uFFFD" {
			t.Errorf("the rejection names %q", name)
		}
		sub.expect("subscribe good 1")
		for _, bad := range []*command{psubscribe("~*"), unsubscribe("~"), punsubscribe("~"), join("~", "jobs"), ping("~")} {
			sub.send(spoil(bad)).expectRejection(invalid, "UTF-8")
		}
		p.call("ListChannels", spoil(&pubsubv1.ListChannelsRequest{Pattern: "~"})).is(codes.InvalidArgument, invalid, "UTF-8")
		p.call("CountSubscribers", spoil(&pubsubv1.CountSubscribersRequest{Channels: []string{"~"}})).is(codes.InvalidArgument, invalid, "UTF-8")
		p.publish("good", "x", 1)
		sub.expect("message good x")
	})
}

func TestBytesThatAreNotProtobufAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, sendRaw)
		sub := p.listen("news")
		sub.send(truncated).expectRejection(invalid, "protobuf")
		p.call("Publish", truncated).is(codes.InvalidArgument, invalid)

		stream := must(p.PublishStream(p.ctx))
		_ = stream.SendMsg(truncated)
		_, err := stream.Recv()
		ending{t, err, stream.Trailer()}.is(codes.InvalidArgument, invalid, "protobuf")
		sub.expectNothing()
	})
}

func TestUnknownFieldsDoNotReachSubscribers(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.listen("news")
		request := message("news", "x")
		// Field 5 of a delivered Message is its pattern.
		request.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 5, protowire.BytesType), "*"))
		must(p.Publish(p.ctx, request))
		p.batch(request)
		for range 2 {
			if got := sub.next().GetMessage(); !proto.Equal(got, &pubsubv1.Message{Channel: "news", Payload: []byte("x")}) {
				t.Errorf("got %v", got)
			}
		}
	})
}

package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
)

const noLimit = 1 << 30

// field encodes a field that has a length.
func field(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

func headerField(key, value string) string { return field(3, field(1, key), field(2, value)) }

// receive decodes as gRPC does: from several frames, which it then reuses.
func receive(t testing.TB, encoded string, into any) {
	t.Helper()
	frames := []byte(encoded)
	half := len(frames) / 2
	err := wire.Codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(frames[:half]), mem.SliceBuffer(frames[half:])}, into)
	if err != nil {
		t.Fatalf("Unmarshal: %v", err)
	}
	clear(frames)
}

// addOddities seeds a fuzz test with legal but unusual encodings and with illegal
// ones, at the top and inside each kind of field.
func addOddities(f *testing.F) {
	for _, oddity := range []string{
		"", field(1), field(2), field(1, "a") + field(1, "b"), field(5, "x") + field(16, "y") + field(1<<29-1),
		field(1, strings.Repeat("x", 127)), field(1, strings.Repeat("x", 128)),
		field(1, strings.Repeat("x", 1<<14-1)), field(1, strings.Repeat("x", 1<<14)),
		"\x0a\x81\x00x", "\x0a\x81\x80\x00x", "\x8a\x00\x01x", // padded lengths and a padded tag
		"\x08\x01", "\x0d1234", "\x1112345678", "\x78\x02", "\x78\x01\x78\x00", "\x7a\x01x", // other types
		"\x0b\x0a\x01x\x0c", "\x0b", "\x0c", "\x0b\x14", // groups
		"\x0a", "\x0a\x05x", "\x0a\x80", "\x0a\x80\x01x", "\x02\x01x", "\x0e\x00", "\x0f\x00", "\x82\x80\x80\x80\x10\x00",
		"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", field(1, "\xff"), field(4, "\xff"),
	} {
		f.Add(oddity)
		f.Add(field(1, field(3, oddity)))
		for number := range protowire.Number(6) {
			f.Add(field(number+1, oddity))
		}
	}
}

// bothAccept decodes with the generated code, and fails unless it refuses exactly
// when ours does. Invalid UTF-8 is left aside, as ours leaves that to the broker.
func bothAccept(t *testing.T, encoded string, generated proto.Message, ours error) bool {
	t.Helper()
	err := proto.Unmarshal([]byte(encoded), generated)
	if err != nil && strings.Contains(err.Error(), "invalid UTF-8") {
		return false
	}
	if (err == nil) != (ours == nil) || ours != nil && !errors.Is(ours, wire.ErrMalformed) {
		t.Fatalf("%q: got error %v, and the generated code %v", encoded, ours, err)
	}
	return err == nil
}

func headerMap(headers []hub.Header) map[string]string {
	pairs := map[string]string{}
	for _, h := range headers {
		pairs[h.Key] = h.Value
	}
	return pairs
}

func FuzzBatchEqualsGeneratedCode(f *testing.F) {
	addOddities(f)
	f.Add(field(1, field(1, "a"), field(2, "\xff"), headerField("k", "1"), headerField("j", ""), headerField("k", "2")) +
		field(1, headerField("k", "3"), field(4, "text")) + field(1, field(2, "both"), field(4, "given")) +
		field(1, field(4, "replaced"), field(4), field(2, "payload")))
	plain := field(1, field(1, "a"), field(2, strings.Repeat("p", 200)))
	f.Add(plain + field(1, field(1, "a"), field(2, "b"), field(1, "replaces")) + plain + field(1, field(1, "a")) + plain)
	f.Add(plain + plain[:len(plain)-1])
	f.Fuzz(func(t *testing.T, encoded string) {
		batch := wire.Batch{MaxMessages: noLimit, MaxHeaders: noLimit}
		receive(t, encoded, &batch)
		defer batch.Release()
		var request pubsubv1.PublishStreamRequest
		if !bothAccept(t, encoded, &request, batch.Err) {
			return
		}
		if len(batch.Messages) != len(request.Messages) {
			t.Fatalf("got %d messages, want %d", len(batch.Messages), len(request.Messages))
		}
		for i, want := range request.Messages {
			got := batch.Messages[i]
			faulty := slices.ContainsFunc(batch.Faults, func(f wire.Fault) bool { return f.Index == i })
			if faulty != (len(want.Payload) > 0 && want.Text != "") || got.Channel != want.Channel ||
				!faulty && string(got.Payload) != string(want.Payload)+want.Text ||
				len(got.Headers) != len(want.Headers) || !maps.Equal(headerMap(got.Headers), want.Headers) {
				t.Errorf("message %d is %q (faulty: %t), want %v", i, got, faulty, want)
			}
		}
	})
}

func FuzzCommandEqualsGeneratedCode(f *testing.F) {
	addOddities(f)
	list := field(1, "a") + field(2, "group") + field(1, "b")
	f.Add(field(1, list) + field(1, field(1, "merged")) + "\x78\x01")
	f.Add(field(1, list) + field(3, field(1, "replaces")))
	f.Add(field(5, list) + field(4))
	f.Add(field(2, list) + field(5, list))
	f.Fuzz(func(t *testing.T, encoded string) {
		got := wire.Command{MaxNames: noLimit}
		receive(t, encoded, &got)
		var r pubsubv1.SubscribeRequest
		if !bothAccept(t, encoded, &r, got.Err) {
			return
		}
		var verb protoreflect.FieldNumber
		if command := r.ProtoReflect().WhichOneof(r.ProtoReflect().Descriptor().Oneofs().ByName("command")); command != nil {
			verb = command.Number()
		}
		names := slices.Concat(r.GetSubscribe().GetChannels(), r.GetUnsubscribe().GetChannels(),
			r.GetPsubscribe().GetPatterns(), r.GetPunsubscribe().GetPatterns())
		group := r.GetSubscribe().GetGroup() + r.GetUnsubscribe().GetGroup() + r.GetPsubscribe().GetGroup() + r.GetPunsubscribe().GetGroup()
		if got.Verb != wire.Verb(verb) || !slices.Equal(got.Names, names) || got.Group != group ||
			got.Token != r.GetPing().GetToken() || got.Text != r.Text {
			t.Errorf("got %+v, want %v", got, &r)
		}
	})
}

func FuzzRequestEqualsGeneratedCodeWithinItsLimit(f *testing.F) {
	addOddities(f)
	f.Add(strings.Repeat(field(1, headerField("k", "v")), 2))
	f.Add(field(1, "\x01\x81\x01\x02\x03"))
	f.Fuzz(func(t *testing.T, encoded string) {
		const limit = 3
		for _, want := range []proto.Message{&pubsubv1.PublishRequest{}, &pubsubv1.PublishStreamRequest{}, &pubsubv1.PublishStreamResponse{}} {
			got := wire.Request{Message: want.ProtoReflect().New().Interface(), MaxItems: limit}
			receive(t, encoded, &got)
			switch err := proto.Unmarshal([]byte(encoded), want); {
			case errors.Is(got.Err, wire.ErrTooMany) && len(encoded) > limit:
			case (err == nil) != (got.Err == nil):
				t.Errorf("%T: got error %v, and the generated code %v", want, got.Err, err)
			case err == nil && (!proto.Equal(got.Message, want) || decodedItems(want.ProtoReflect()) > limit):
				t.Errorf("%T: got %v, want %v if it has at most %d items", want, got.Message, want, limit)
			}
		}
	})
}

func decodedItems(message protoreflect.Message) (count int) {
	for field, value := range message.Range {
		switch {
		case field.IsMap():
			count += value.Map().Len()
		case field.IsList():
			count += value.List().Len()
			for i := 0; field.Message() != nil && i < value.List().Len(); i++ {
				count += decodedItems(value.List().Get(i).Message())
			}
		}
	}
	return count
}

func TestItemsAreCountedBeforeTheyAreDecoded(t *testing.T) {
	const limit = 100
	request := func(into proto.Message, encoded string) error {
		r := wire.Request{Message: into, MaxItems: limit}
		receive(t, encoded, &r)
		return r.Err
	}
	for name, decode := range map[string]func(items int) error{
		"messages of a batch": func(items int) error {
			batch := wire.Batch{MaxMessages: limit}
			receive(t, strings.Repeat(field(1), items), &batch)
			defer batch.Release()
			return batch.Err
		},
		"names of a command": func(items int) error {
			command := wire.Command{MaxNames: limit}
			receive(t, field(1, field(1))+field(1, strings.Repeat(field(1), items-1)), &command)
			return command.Err
		},
		"a list": func(items int) error {
			return request(&pubsubv1.CountSubscribersRequest{}, strings.Repeat(field(1), items))
		},
		"a map within a list": func(items int) error {
			return request(&pubsubv1.PublishStreamRequest{}, field(1, strings.Repeat(field(3), items-1)))
		},
		"packed numbers": func(items int) error {
			return request(&pubsubv1.PublishStreamResponse{}, field(1, strings.Repeat("\x81\x01", items)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			if err := decode(limit); err != nil {
				t.Errorf("at the limit: %v", err)
			}
			if err := decode(limit + 1); !errors.Is(err, wire.ErrTooMany) || !strings.Contains(err.Error(), fmt.Sprint(limit)) {
				t.Errorf("past the limit: got error %v, want one that names it", err)
			}
			const flood = 200_000
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := decode(flood)
			runtime.ReadMemStats(&after)
			// Building and copying the request takes about 16 bytes an item.
			if perItem := (after.TotalAlloc - before.TotalAlloc) / flood; perItem > 24 || !errors.Is(err, wire.ErrTooMany) {
				t.Errorf("far past the limit: got error %v and %d bytes allocated an item", err, perItem)
			}
		})
	}
}

func TestBadMessageLeavesTheRestOfItsBatchWhole(t *testing.T) {
	var manyHeaders string
	for i := range 10 {
		manyHeaders += headerField(fmt.Sprint(i), "v")
	}
	batch := wire.Batch{MaxMessages: 4, MaxHeaders: 2}
	receive(t, field(1, field(4, "\xff"))+field(1, manyHeaders)+field(1, field(1, "\xff"))+
		field(1, field(1, "good"), field(2, "payload"), headerField("0", "own")), &batch)
	defer batch.Release()

	if batch.Err != nil || len(batch.Faults) != 1 || batch.Faults[0].Index != 0 {
		t.Fatalf("got error %v and faults %v, want one fault, at 0", batch.Err, batch.Faults)
	}
	if got := len(batch.Messages[1].Headers); got != 3 {
		t.Errorf("got %d headers, want one more than the limit", got)
	}
	if got := batch.Messages[2].Channel; utf8.ValidString(got) {
		t.Errorf("got channel %q, want the bytes that were sent", got)
	}
	good := batch.Messages[3]
	if good.Channel != "good" || !bytes.Equal(good.Payload, []byte("payload")) || !slices.Equal(good.Headers, []hub.Header{{Key: "0", Value: "own"}}) {
		t.Errorf("the good message is %q", good)
	}
}

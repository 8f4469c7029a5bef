//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

// Every connection here lasts until the context that it was made with ends.

func (p *process) dial(ctx context.Context, protocol string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.addresses[protocol])
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// connect makes a gRPC connection whose streams take in 64 KiB unless they are read.
func (p *process) connect(ctx context.Context, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+p.addresses["grpc"], append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(64 * kib), grpc.WithStaticConnWindowSize(16 * mib),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(wire.Codec{})),
	}, options...)...)
	if err != nil {
		panic(err) // only bad options cause one
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn
}

func (p *process) stub(ctx context.Context, options ...grpc.DialOption) pubsubv1.PubSubClient {
	return pubsubv1.NewPubSubClient(p.connect(ctx, options...))
}

// A subscription is a gRPC Subscribe stream.
type subscription struct {
	pubsubv1.PubSub_SubscribeClient
}

// subscribe opens a stream, and fails unless every name is confirmed.
func subscribe(ctx context.Context, stub pubsubv1.PubSubClient, verb string, names ...string) (subscription, error) {
	stream, err := stub.Subscribe(ctx)
	if err != nil {
		return subscription{}, err
	}
	s := subscription{stream}
	confirmed, err := s.ask(verb, names)
	if err == nil && confirmed < len(names) {
		err = fmt.Errorf("%d of %d names, from %q on, were confirmed", confirmed, len(names), names[0])
	}
	return s, err
}

func command(verb string, names []string) *pubsubv1.SubscribeRequest {
	if verb == "psubscribe" {
		return &pubsubv1.SubscribeRequest{Command: &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: names}}}
	}
	return &pubsubv1.SubscribeRequest{Command: &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: names}}}
}

// ask sends a command, and waits until each name is confirmed or rejected.
func (s subscription) ask(verb string, names []string) (confirmed int, err error) {
	_ = s.Send(command(verb, names)) // Recv tells why it failed
	for rejected := 0; confirmed+rejected < len(names); {
		response, err := s.Recv()
		if err != nil {
			return 0, err
		}
		for _, event := range response.GetEvents() {
			if event.GetRejected() != nil {
				rejected++
			} else if event.GetSubscribe() != nil || event.GetPsubscribe() != nil {
				confirmed++
			}
		}
	}
	return confirmed, nil
}

// A protocol is what scenarios do alike over gRPC and Redis's protocol.
type protocol struct {
	// join makes a connection, has its names confirmed, and reads no more.
	join func(ctx context.Context, p *process, verb string, names []string) error
	// list counts the channels by listing them.
	list func(ctx context.Context, p *process) (int, error)
}

var overGRPC = protocol{
	join: func(ctx context.Context, p *process, verb string, names []string) error {
		_, err := subscribe(ctx, p.stub(ctx), verb, names...)
		return err
	},
	list: func(ctx context.Context, p *process) (count int, err error) {
		stub, request := p.stub(ctx), &pubsubv1.ListChannelsRequest{}
		for {
			page, err := stub.ListChannels(ctx, request)
			count += len(page.GetChannels())
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				return count, err
			}
		}
	},
}

var overRedis = protocol{
	join: func(ctx context.Context, p *process, verb string, names []string) error {
		conn, err := p.dial(ctx, "redis")
		if err != nil {
			return err
		}
		var request strings.Builder
		fmt.Fprintf(&request, "*%d\r\n", 1+len(names))
		for _, word := range append([]string{verb}, names...) {
			fmt.Fprintf(&request, "$%d\r\n%s\r\n", len(word), word)
		}
		if _, err := io.WriteString(conn, request.String()); err != nil {
			return err
		}
		lines, last := bufio.NewScanner(conn), fmt.Sprint(":", len(names))
		for lines.Scan() && !strings.HasPrefix(lines.Text(), "-") {
			if lines.Text() == last {
				return nil
			}
		}
		return fmt.Errorf("%s was answered with %q (%v)", verb, lines.Text(), lines.Err()) //nolint:errorlint // it may be nil
	},
	list: func(ctx context.Context, p *process) (int, error) {
		client := redis.NewClient(&redis.Options{Addr: p.addresses["redis"], ReadTimeout: -1})
		defer client.Close()
		channels, err := client.PubSubChannels(ctx, "*").Result()
		return len(channels), err
	},
}

// each calls do with the numbers below count, many at a time.
func each(count int, do func(int) error) error {
	var calls errgroup.Group
	calls.SetLimit(128) // well within a listener's backlog
	for i := range count {
		calls.Go(func() error { return do(i) })
	}
	return calls.Wait()
}

// numbered returns count names made from a format with one number in it.
func numbered(format string, first, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf(format, first+i)
	}
	return names
}

// publish sends one batch, waits for its receipts, and returns each message's receivers.
func publish(stream pubsubv1.PubSub_PublishStreamClient, channels []string, payload []byte) ([]int32, error) {
	var outbox wire.Outbox
	for _, channel := range channels {
		outbox.Add(wire.PublishSize(channel, payload, nil), channel, payload, nil)
	}
	_ = stream.SendMsg(outbox.Take()) // Recv tells why it failed
	receipts, err := stream.Recv()
	if failures := receipts.GetFailures(); len(failures) > 0 {
		return nil, fmt.Errorf("a publish was refused: %s", failures[0].GetDetail())
	}
	return receipts.GetReceivers(), err
}

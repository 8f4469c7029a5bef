package client_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc/metadata"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

// everyCall returns the error of each kind of call.
func everyCall(ctx context.Context, c *client.Client) []error {
	_, publishErr := c.Publish(ctx, "a", nil)
	_, subscribeErr := c.Subscribe(ctx)
	_, channelsErr := c.Channels(ctx, "")
	_, subscribersErr := c.CountSubscribers(ctx, "a")
	_, patternsErr := c.CountPatterns(ctx)
	return []error{
		publishErr, subscribeErr, channelsErr, subscribersErr, patternsErr,
		flood(ctx, c, "a", 1, 8), c.Serve(ctx, new(client.Mux)),
	}
}

func TestWithNoServerEveryCallFailsAndNamesTheAddress(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	addr := listener.Addr().String()
	check(t, listener.Close())
	c, err := client.New(addr)
	check(t, err)
	defer c.Close()
	for _, err := range everyCall(t.Context(), c) {
		wantReason(t, err, client.ReasonUnavailable)
		if !strings.Contains(err.Error(), addr) {
			t.Errorf("%q does not name %s", err, addr)
		}
	}
}

func TestEveryCallObeysACancelledContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range everyCall(ctx, servertest.New(t).Client()) {
		wantError(t, err, context.Canceled)
	}
}

func TestCloseEndsEverything(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Channel("a"))
	publish(t, c, "b", "", 0)
	check(t, c.Close())
	check(t, c.Close())
	_ = wantNextError(t, sub, client.ErrClosed)
	for _, err := range append(everyCall(t.Context(), c), sub.Subscribe(t.Context(), client.Channel("b"))) {
		wantError(t, err, client.ErrClosed)
	}
}

func TestNewRefusesBadSettings(t *testing.T) {
	if _, err := client.New(""); err == nil {
		t.Error("an empty address was accepted")
	}
	if _, err := client.New("host:1", client.WithName("two\nlines")); err == nil {
		t.Error("a name that cannot be a header was accepted")
	}
}

func TestTheNameReachesTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := make(chan []string, 1)
		dial := script{publish: func(stream pubsubv1.PubSub_PublishStreamServer) error {
			names <- metadata.ValueFromIncomingContext(stream.Context(), "pubsub-client")
			return nil
		}}.start(t)
		c, err := client.New("script:1", client.WithDialer(dial), client.WithName("billing"))
		check(t, err)
		defer c.Close()
		c.Publisher(t.Context())
		if got := <-names; !slices.Equal(got, []string{"billing"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestIntrospectionSpansPagesAndRequests(t *testing.T) {
	c := servertest.New(t).Client()
	names, topics := numberedChannels(2500)
	subscribe(t, c, append(topics, client.Pattern("x*"), client.Channel("other"))...)
	subscribe(t, c, topics[2499], client.Pattern("x*"), client.Pattern("y*"))

	channels, err := c.Channels(t.Context(), "channel.*")
	if err != nil || !slices.Equal(channels, names) {
		t.Errorf("got %d channels, %v; want %d", len(channels), err, len(names))
	}
	counts, err := c.CountSubscribers(t.Context(), append(names, "nobody")...)
	if want := append(slices.Repeat([]int{1}, 2499), 2, 0); err != nil || !slices.Equal(counts, want) {
		t.Errorf("got counts %v, %v", counts, err)
	}
	if patterns, err := c.CountPatterns(t.Context()); err != nil || patterns != 2 {
		t.Errorf("got %d patterns, %v; want 2", patterns, err)
	}

	_, err = c.Channels(t.Context(), strings.Repeat("?", 65))
	wantReason(t, err, client.ReasonTooLarge)
	_, err = c.CountSubscribers(t.Context(), "\xff")
	wantReason(t, err, client.ReasonInvalid)
}

package client

import (
	"context"
	"math"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// A Durable is a named queue on the server. It keeps every message published to
// its channels and patterns until a consumer has handled it.
type Durable struct {
	Name string
	// A message that matches several of these is kept once.
	Channels, Patterns []string
	// MaxBytes is the most that the queue holds; zero means the server's limit.
	MaxBytes int64
	// DropOldest makes room in a full queue, which otherwise refuses publishes.
	DropOldest bool
	// MaxFailures is after how many failures a message moves to the durable
	// Name+".dead"; zero means never.
	MaxFailures int
	// AckTimeout fails a message that a consumer has held this long; zero means never.
	AckTimeout time.Duration
}

// A DurableStatus is a durable's settings and the state of its queue.
type DurableStatus struct {
	Durable
	// Backlog counts unacknowledged messages, those being handled included.
	Backlog      int64
	BacklogBytes int64
	Consumers    int
}

// PutDurable creates a durable, or replaces all of its settings and keeps its queue.
func (c *Client) PutDurable(ctx context.Context, d Durable) (DurableStatus, error) {
	settings, invalid := d.encode()
	if invalid != nil {
		return DurableStatus{}, invalid
	}
	response := new(pubsubv1.PutDurableResponse)
	err := c.invoke(ctx, pubsubv1.Durables_PutDurable_FullMethodName, &pubsubv1.PutDurableRequest{Durable: settings}, response)
	return durableStatusOf(response.GetStatus()), err
}

// Durables lists, sorted by name, the durables whose names match pattern. An empty
// pattern matches all.
func (c *Client) Durables(ctx context.Context, pattern string) ([]DurableStatus, error) {
	if err := checkFilter(pattern); err != nil {
		return nil, err
	}
	var durables []DurableStatus
	request, page := &pubsubv1.ListDurablesRequest{Pattern: pattern, PageSize: pageSize}, new(pubsubv1.ListDurablesResponse)
	err := c.eachPage(ctx, pubsubv1.Durables_ListDurables_FullMethodName, request, &request.PageToken, page, func() {
		for _, status := range page.GetDurables() {
			durables = append(durables, durableStatusOf(status))
		}
	})
	if err != nil {
		return nil, err
	}
	return durables, nil
}

// DeleteDurable removes a durable and its queue, and ends its consumers with
// [ReasonNotFound]. Its dead-letter queue stays.
func (c *Client) DeleteDurable(ctx context.Context, name string) error {
	if err := checkDurableName(name); err != nil {
		return err
	}
	request := &pubsubv1.DeleteDurableRequest{Name: name}
	return c.invoke(ctx, pubsubv1.Durables_DeleteDurable_FullMethodName, request, new(pubsubv1.DeleteDurableResponse))
}

// checkDurableName leaves the length to the server: a dead-letter queue's name may
// be over the usual limit.
func checkDurableName(name string) *Error {
	if !utf8.ValidString(name) {
		return errorf(ReasonInvalid, "durable %.64q is not valid UTF-8", name)
	}
	return nil
}

func (d *Durable) encode() (*pubsubv1.Durable, *Error) {
	if err := checkDurableName(d.Name); err != nil {
		return nil, err
	}
	for kind, names := range map[string][]string{"channel": d.Channels, "pattern": d.Patterns} {
		for _, name := range names {
			if err := checkName(kind, name); err != nil {
				return nil, err
			}
		}
	}
	if d.MaxFailures < 0 || d.MaxFailures > math.MaxInt32 {
		return nil, errorf(ReasonInvalid, "the limit on failures is %d; it must be from 0 to %d", d.MaxFailures, math.MaxInt32)
	}
	settings := &pubsubv1.Durable{
		Name: d.Name, Channels: d.Channels, Patterns: d.Patterns,
		MaxBytes: d.MaxBytes, DropOldest: d.DropOldest, MaxFailures: int32(d.MaxFailures),
	}
	if d.AckTimeout != 0 {
		settings.AckTimeout = durationpb.New(d.AckTimeout)
	}
	return settings, nil
}

func durableStatusOf(status *pubsubv1.DurableStatus) DurableStatus {
	d := status.GetDurable()
	return DurableStatus{
		Durable: Durable{
			Name: d.GetName(), Channels: d.GetChannels(), Patterns: d.GetPatterns(), MaxBytes: d.GetMaxBytes(),
			DropOldest: d.GetDropOldest(), MaxFailures: int(d.GetMaxFailures()), AckTimeout: d.GetAckTimeout().AsDuration(),
		},
		Backlog: status.GetBacklog(), BacklogBytes: status.GetBacklogBytes(), Consumers: int(status.GetConsumers()),
	}
}

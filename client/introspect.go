package client

import (
	"context"
	"slices"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// Channels lists, sorted, the channels that match pattern and have a subscriber,
// not counting patterns. An empty pattern matches all. (PUBSUB CHANNELS)
func (c *Client) Channels(ctx context.Context, pattern string) ([]string, error) {
	if pattern != "" {
		if err := Pattern(pattern).check(); err != nil {
			return nil, err
		}
	}
	var channels []string
	for request := (&pubsubv1.ListChannelsRequest{Pattern: pattern}); ; {
		page, err := c.stub.ListChannels(c.outgoing(ctx), request)
		if err != nil {
			return nil, c.explain(ctx, err)
		}
		channels = append(channels, page.GetChannels()...)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return channels, nil
		}
	}
}

// CountSubscribers counts the subscribers of each channel, in the order given and
// not counting patterns. (PUBSUB NUMSUB)
func (c *Client) CountSubscribers(ctx context.Context, channels ...string) ([]int, error) {
	for _, name := range channels {
		if err := Channel(name).check(); err != nil {
			return nil, err
		}
	}
	counts := make([]int, 0, len(channels))
	for names := range slices.Chunk(channels, namesPerRequest) {
		response, err := c.stub.CountSubscribers(c.outgoing(ctx), &pubsubv1.CountSubscribersRequest{Channels: names})
		if err != nil {
			return nil, c.explain(ctx, err)
		}
		for _, channel := range response.GetChannels() {
			counts = append(counts, int(channel.GetSubscribers()))
		}
	}
	return counts, nil
}

// CountPatterns counts the distinct patterns that have a subscriber. (PUBSUB NUMPAT)
func (c *Client) CountPatterns(ctx context.Context) (int, error) {
	response, err := c.stub.CountPatterns(c.outgoing(ctx), &pubsubv1.CountPatternsRequest{})
	if err != nil {
		return 0, c.explain(ctx, err)
	}
	return int(response.GetPatterns()), nil
}

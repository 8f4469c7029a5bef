package client

import (
	"context"
	"slices"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// pageSize asks for as much as the server will put in a page, which it cuts by bytes.
const pageSize = 1 << 16

// eachPage calls a listing method until its last page. token is the request's.
func (c *Client) eachPage(ctx context.Context, method string, request any, token *string, page interface{ GetNextPageToken() string }, use func()) error {
	for {
		if err := c.invoke(ctx, method, request, page); err != nil {
			return err
		}
		use()
		if *token = page.GetNextPageToken(); *token == "" {
			return nil
		}
	}
}

// checkFilter checks a listing's pattern, which may be empty.
func checkFilter(pattern string) *Error {
	if pattern == "" {
		return nil
	}
	return Pattern(pattern).check()
}

// Channels lists, sorted, the channels that match pattern and have a subscriber,
// not counting patterns. An empty pattern matches all. (PUBSUB CHANNELS)
func (c *Client) Channels(ctx context.Context, pattern string) ([]string, error) {
	if err := checkFilter(pattern); err != nil {
		return nil, err
	}
	var channels []string
	request, page := &pubsubv1.ListChannelsRequest{Pattern: pattern, PageSize: pageSize}, new(pubsubv1.ListChannelsResponse)
	err := c.eachPage(ctx, pubsubv1.PubSub_ListChannels_FullMethodName, request, &request.PageToken, page, func() {
		channels = append(channels, page.GetChannels()...)
	})
	if err != nil {
		return nil, err
	}
	return channels, nil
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
		request, response := &pubsubv1.CountSubscribersRequest{Channels: names}, new(pubsubv1.CountSubscribersResponse)
		if err := c.invoke(ctx, pubsubv1.PubSub_CountSubscribers_FullMethodName, request, response); err != nil {
			return nil, err
		}
		for _, channel := range response.GetChannels() {
			counts = append(counts, int(channel.GetSubscribers()))
		}
	}
	return counts, nil
}

// CountPatterns counts the distinct patterns that have a subscriber. (PUBSUB NUMPAT)
func (c *Client) CountPatterns(ctx context.Context) (int, error) {
	response := new(pubsubv1.CountPatternsResponse)
	err := c.invoke(ctx, pubsubv1.PubSub_CountPatterns_FullMethodName, new(pubsubv1.CountPatternsRequest), response)
	return int(response.GetPatterns()), err
}

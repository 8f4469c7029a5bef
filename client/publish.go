package client

import "context"

// A Receipt is the outcome of a publish.
type Receipt struct {
	// Receivers counts the subscriptions that the message was queued for.
	Receivers int
	// Stored counts the durables that have the message on disk.
	Stored int
}

// Publish sends payload to channel and returns the number of subscriptions that
// it was queued for. See [Client.PublishMessage].
func (c *Client) Publish(ctx context.Context, channel string, payload []byte) (receivers int, err error) {
	receipt, err := c.PublishMessage(ctx, Message{Channel: channel, Payload: payload})
	return receipt.Receivers, err
}

// PublishMessage sends m and waits for the server's answer. Concurrent calls share
// requests, but not failures: a message that is refused fails alone.
//
// After [ReasonUnavailable] or the end of ctx, m may or may not be published.
func (c *Client) PublishMessage(ctx context.Context, m Message) (Receipt, error) {
	if err := ctx.Err(); err != nil {
		return Receipt{}, err
	}
	p := c.sharedPipeline()
	b, index, err := p.add(ctx, &m)
	if err != nil {
		return Receipt{}, err
	}
	if err := await(ctx, b.done); err != nil {
		return Receipt{}, err
	}
	if err := b.refusals[index]; err != nil {
		if c.nodes.leaveAfter(err, p.node) {
			p.fail(errorf(err.Reason, "%s", err.Detail)) // so that the next call reaches another node
		}
		return Receipt{}, err
	}
	if b.err != nil {
		return Receipt{}, b.err
	}
	receipt := Receipt{Receivers: int(b.receivers[index])}
	if len(b.stored) > 0 {
		receipt.Stored = int(b.stored[index])
	}
	return receipt, nil
}

// sharedPipeline returns the pipeline of Publish, or a new one if it has ended.
func (c *Client) sharedPipeline() *pipeline {
	p := c.shared.Load()
	if p != nil && p.ctx.Err() == nil {
		return p
	}
	c.replacing.Lock()
	defer c.replacing.Unlock()
	if c.shared.Load() == p {
		c.shared.Store(c.newPipeline(c.ctx, nil))
	}
	return c.shared.Load()
}

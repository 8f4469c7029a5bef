package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"
)

// readAhead is how many messages a peer's consumer asks for at once: the Go client's window.
const readAhead = 16_384

// streamsServer syncs before it answers, and never stops to rewrite its log.
func streamsServer(p *program) server {
	return redisServer(p, "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")
}

// streamsDriver uses Redis Streams. The channel is the stream's key, and a queue is a consumer group.
type streamsDriver struct{ rueidisDriver }

func (streamsDriver) String() string { return "Streams, rueidis" }

func (d streamsDriver) create(t *trial, queue string) error {
	c, err := d.connect(t, t.subscribeAddress, 0)
	if err != nil {
		return err
	}
	return c.Do(t.ctx, c.B().XgroupCreate().Key(storedChannel).Group(queue).Id("0").Mkstream().Build()).Error()
}

func streamsAdd(c rueidis.Client, channel string, payload []byte) rueidis.Completed {
	return c.B().Xadd().Key(channel).Id("*").FieldValue().FieldValue("p", rueidis.BinaryString(payload)).Build()
}

func (d streamsDriver) caller(t *trial) (call, error) {
	c, err := d.connect(t, t.publishAddress, 0)
	return func(channel string, payload []byte) error {
		return c.Do(context.Background(), streamsAdd(c, channel, payload)).Error()
	}, err
}

// appender makes each pipeline a transaction, which is synced once. A bare
// pipeline is synced for every 16 KiB that the server reads.
func (d streamsDriver) appender(t *trial) (appender, error) {
	c, err := d.connect(t, t.publishAddress, 0)
	var commands rueidis.Commands
	return newPipeline(t, redisBatchBytes, nil, func(batch []message) error {
		commands = append(commands[:0], c.B().Multi().Build())
		for _, m := range batch {
			commands = append(commands, streamsAdd(c, m.channel, m.payload))
		}
		commands = append(commands, c.B().Exec().Build())
		return c.DoMulti(context.Background(), commands...)[len(batch)+1].Error()
	}), err
}

// consume acknowledges one batch while it reads the next, and deletes nothing.
func (d streamsDriver) consume(ctx context.Context, t *trial, queue string, count int64, receive func([]byte)) error {
	c, err := d.connect(t, t.subscribeAddress, 0)
	if err != nil {
		return err
	}
	var acknowledging errgroup.Group
	for count > 0 {
		read := c.B().Xreadgroup().Group(queue, "reader").Count(readAhead).Streams().Key(storedChannel).Id(">").Build()
		streams, err := c.Do(ctx, read).AsXReadSlices()
		if err != nil {
			return errors.Join(err, acknowledging.Wait())
		}
		ids := make([]string, 0, readAhead)
		for _, entry := range streams[storedChannel] {
			receive(withoutTrailer(entry.FieldValues[0].Value, 0))
			ids = append(ids, entry.ID)
		}
		count -= int64(len(ids))
		acknowledging.Go(func() error {
			taken, err := c.Do(ctx, c.B().Xack().Key(storedChannel).Group(queue).Id(ids...).Build()).AsInt64()
			if err == nil && taken != int64(len(ids)) {
				err = fmt.Errorf("%d of %d acknowledgements were taken", taken, len(ids))
			}
			return err
		})
	}
	return acknowledging.Wait()
}

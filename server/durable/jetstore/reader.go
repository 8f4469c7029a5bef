package jetstore

import (
	"context"
	"sync"

	"github.com/pubsub/pubsub/hub"
)

// How far a reader fetches ahead, so that small chunks do not cost a round trip each.
const (
	aheadChunks = 128
	aheadBytes  = 512 << 10
)

// A reader holds the chunks that were fetched last.
type reader map[uint64][]hub.Message

// read returns the messages of chunks[0], which stay valid.
func (r *reader) read(ctx context.Context, j *journal, chunks []chunk) ([]hub.Message, error) {
	if msgs := (*r)[chunks[0].sequence]; msgs != nil {
		return msgs, nil
	}
	count := 1
	for bytes := chunks[0].content.bytes; count < min(len(chunks), aheadChunks) && bytes < aheadBytes; count++ {
		bytes += chunks[count].content.bytes
	}
	fetched, errs := make([][]hub.Message, count), make([]error, count)
	var fetching sync.WaitGroup
	for i, c := range chunks[:count] {
		fetching.Go(func() { fetched[i], errs[i] = fetch(ctx, j, c) })
	}
	fetching.Wait()
	*r = reader{}
	for i, msgs := range fetched {
		(*r)[chunks[i].sequence] = msgs
	}
	return fetched[0], errs[0]
}

func fetch(ctx context.Context, j *journal, c chunk) ([]hub.Message, error) {
	packed, err := j.read(ctx, c.sequence, c.parts)
	if err != nil {
		return nil, err
	}
	msgs := make([]hub.Message, c.content.messages)
	for i := range msgs {
		if msgs[i], packed, err = hub.CutMessage(packed); err != nil {
			return nil, errDamaged
		}
	}
	return msgs, nil
}

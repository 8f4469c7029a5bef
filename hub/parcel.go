package hub

import "github.com/pubsub/pubsub/internal/bufpool"

// shareBytes is the size from which sharing a chunk beats copying its bytes.
const shareBytes = 4 << 10

// A parcel is some messages on their way to one audience, encoded on demand, once
// for each encoder.
type parcel struct {
	hub       *Hub
	pattern   string
	messages  []Message
	size      int // of their events, estimated
	encodings []encoding
	scratch   []byte
}

// An encoding is held in a chunk to share or, if small, in bytes to copy.
type encoding struct {
	encoder Encoder
	chunk   *Chunk
	bytes   []byte
}

// eventSize estimates, generously, the bytes of m's event in any format.
func eventSize(m *Message) int {
	return m.Size() + 40 + 8*len(m.Headers)
}

func (p *parcel) encode(encoder Encoder) *encoding {
	for i := range p.encodings {
		if p.encodings[i].encoder == encoder {
			return &p.encodings[i]
		}
	}
	e := encoding{encoder: encoder}
	if p.size >= shareBytes {
		buffer := bufpool.Get(p.size)
		*buffer = encoder.AppendMessages((*buffer)[:0], p.pattern, p.messages)
		e.chunk, e.bytes = p.hub.newChunk(buffer), *buffer
	} else {
		start := len(p.scratch)
		p.scratch = encoder.AppendMessages(p.scratch, p.pattern, p.messages)
		e.bytes = p.scratch[start:]
	}
	p.encodings = append(p.encodings, e)
	return &p.encodings[len(p.encodings)-1]
}

// fill replaces the parcel's contents.
func (p *parcel) fill(pattern string, messages []Message, size int) {
	for i := range p.encodings {
		if chunk := p.encodings[i].chunk; chunk != nil {
			p.hub.discard(chunk)
		}
	}
	p.encodings, p.scratch = p.encodings[:0], p.scratch[:0]
	p.pattern, p.messages, p.size = pattern, messages, size+len(pattern)*len(messages)
}

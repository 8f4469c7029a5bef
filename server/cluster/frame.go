package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/pubsub/pubsub/hub"
)

// A frame is the part of a batch that one node wants.
type frame struct {
	lane Lane
	// patience is how long the publisher may still be made to wait.
	patience time.Duration
	// learned is the last of the receiver's announcements that the origin had applied.
	learned uint64
	shares  shares
	count   int
	// messages are packed, with an empty channel where it is that of the one before.
	messages []byte
	channel  string // of the last one added
}

func (f *frame) add(m *hub.Message) {
	packed := *m
	if m.Channel == f.channel {
		packed.Channel = ""
	} else {
		f.channel = m.Channel
	}
	f.messages = hub.AppendMessage(f.messages, &packed)
}

// shares says which groups get each message from one node's hub.
type shares struct {
	groups []hub.Topic
	picks  []pick // in order of message
}

type pick struct{ message, group int }

// has is the argument of [hub.Publisher.PublishShares].
func (s *shares) has(message int, group hub.Topic) bool {
	if group.Group == "" {
		return true
	}
	first, _ := slices.BinarySearchFunc(s.picks, message, func(p pick, message int) int { return cmp.Compare(p.message, message) })
	for _, p := range s.picks[first:] {
		if p.message != message {
			break
		}
		if s.groups[p.group] == group {
			return true
		}
	}
	return false
}

// head encodes all that comes before the messages.
func (f *frame) head() []byte {
	head := appendNumbers(make([]byte, 0, 32), int(f.lane), int(f.patience), int(f.learned), f.count, len(f.shares.groups))
	for _, group := range f.shares.groups {
		head = appendTopic(head, group)
	}
	head = appendNumbers(head, len(f.shares.picks))
	for _, p := range f.shares.picks {
		head = appendNumbers(head, p.message, p.group)
	}
	return head
}

func readFrame(body []byte) (*frame, error) {
	r := reader{rest: body}
	f := &frame{lane: Lane(r.number()), patience: time.Duration(r.number()), learned: uint64(r.number()), count: r.count()}
	for range r.count() {
		f.shares.groups = append(f.shares.groups, r.topic())
	}
	f.shares.picks = make([]pick, r.count())
	for i := range f.shares.picks {
		f.shares.picks[i] = pick{message: r.upTo(f.count - 1), group: r.upTo(len(f.shares.groups) - 1)}
	}
	if f.messages = r.rest; f.count > len(f.messages) {
		return nil, errMalformed
	}
	return f, r.err
}

// unpack appends the frame's messages, which point into it.
func (f *frame) unpack(dst []hub.Message) ([]hub.Message, error) {
	packed, channel := f.messages, ""
	for range f.count {
		m, rest, err := hub.CutMessage(packed)
		if err != nil {
			return dst, errMalformed
		}
		channel = cmp.Or(m.Channel, channel)
		m.Channel = channel
		dst, packed = append(dst, m), rest
	}
	return dst, nil
}

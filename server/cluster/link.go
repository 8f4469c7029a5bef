package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/pubsub/pubsub/internal/bufpool"
)

// A packet is its sender's id, these fields, and then bytes of the stream.
const (
	flagsAt    = idLength
	sequenceAt = flagsAt + 1    // of this packet or, if it has no bytes, of the last one sent
	ackAt      = sequenceAt + 8 // the last packet received with none missing before it
	headerSize = ackAt + 8
)

const (
	flagProbe  = 1 << iota // answer this
	flagResend             // everything after the ack has been lost
)

const (
	// windowBytes bounds what is sent and not acknowledged, and so what a frozen
	// node leaves waiting in the network.
	windowBytes = 4 << 20
	// maxPacketBytes is small enough for a NATS server to pass a packet on without
	// allocating: see the benchmark "one-to-one across nodes".
	maxPacketBytes = 4000
	// tick is how often a link with something outstanding asks after it.
	tick = 100 * time.Millisecond
	// maxSilentTicks is long enough for a dead node to have been removed, while the
	// network is removing any.
	maxSilentTicks = 100
)

// errSilent comes of a network that is split between two nodes, while both can still
// keep their leases. Joining again may find a way round; waiting would never end.
var errSilent = errors.New("it keeps its lease, but cannot be reached from here")

// A link is a reliable stream of bytes each way between two nodes, over packets that
// may be lost. It sends again only when the other end reports a gap, never on a
// timer, so a frozen node is not buried in copies.
type link struct {
	id        string // this node's
	send      func(packet []byte) error
	evicting  func() bool
	maxPacket int
	wake      chan struct{}

	mu       sync.Mutex
	packets  []*[]byte // not yet known to have arrived; only run removes them
	trimmed  uint64    // the sequence before that of packets[0]
	sent     int       // packets that are on their way
	sealed   int       // packets that have ever been, and so cannot grow
	flying   int       // bytes on their way
	acked    uint64
	rewind   bool
	received uint64
	unacked  int  // bytes received since the last packet was sent
	due      bool // a packet must go, even with no bytes
	flags    byte // for that packet
}

func newLink(id string, member Member, to string) *link {
	return &link{
		id:        id,
		send:      func(packet []byte) error { return member.Send(to, packet) },
		evicting:  member.Evicting,
		maxPacket: min(member.MaxPacket(), maxPacketBytes),
		wake:      make(chan struct{}, 1),
	}
}

// write queues the parts, together.
func (l *link) write(parts ...[]byte) {
	left := 0
	for _, part := range parts {
		left += len(part)
	}
	l.mu.Lock()
	for _, part := range parts {
		for len(part) > 0 {
			if l.room() == 0 {
				l.addPacket(left)
			}
			last, n := l.packets[len(l.packets)-1], min(len(part), l.room())
			*last, part, left = append(*last, part[:n]...), part[n:], left-n
		}
	}
	l.mu.Unlock()
	l.signal()
}

// room is what the last packet can still take.
func (l *link) room() int {
	if len(l.packets) == l.sealed {
		return 0
	}
	last := *l.packets[len(l.packets)-1]
	return min(cap(last), l.maxPacket) - len(last)
}

func (l *link) addPacket(size int) {
	packet := bufpool.Get(min(headerSize+size, l.maxPacket))
	*packet = (*packet)[:headerSize]
	l.packets = append(l.packets, packet)
}

func (l *link) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// receive returns the bytes that a packet adds to the incoming stream.
func (l *link) receive(packet []byte) (data []byte) {
	flags, sequence := packet[flagsAt], binary.BigEndian.Uint64(packet[sequenceAt:])
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked = max(l.acked, binary.BigEndian.Uint64(packet[ackAt:]))
	l.rewind = l.rewind || flags&flagResend != 0
	switch {
	case len(packet) > headerSize && sequence == l.received+1:
		data = packet[headerSize:]
		l.received++
		l.unacked += len(packet)
		l.due = l.due || l.unacked >= windowBytes/4
	case flags&flagProbe != 0:
		// Nothing overtakes, so what was sent before a probe has arrived or is lost.
		if l.due = true; sequence > l.received {
			l.flags |= flagResend
		}
	}
	if l.due || l.rewind || l.sent < len(l.packets) {
		l.signal()
	}
	return data
}

// run sends until ctx ends or the network fails.
func (l *link) run(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var awaited uint64 // the last packet sent before the previous tick
	var acked uint64   // at the previous tick
	silentTicks := 0
	for {
		for packet := l.next(); packet != nil; packet = l.next() {
			if err := l.send(packet); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-l.wake:
		case <-ticker.C:
			l.mu.Lock()
			if l.acked < awaited {
				l.due, l.flags = true, l.flags|flagProbe
			}
			if silentTicks++; l.acked >= awaited || l.acked > acked || !l.evicting() {
				silentTicks = 0
			}
			l.due = l.due || l.unacked > 0
			awaited, acked = l.trimmed+uint64(l.sent), l.acked
			l.mu.Unlock()
			if silentTicks > maxSilentTicks {
				return errSilent
			}
		}
	}
}

// next returns a packet to send, or nil.
func (l *link) next() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trim()
	var packet []byte
	var flags byte
	switch {
	case l.flags == 0 && l.sent < len(l.packets) && l.flying < windowBytes:
		packet = *l.packets[l.sent]
		l.sent++
		l.sealed, l.flying = max(l.sealed, l.sent), l.flying+len(packet)
	case l.due:
		packet, flags = make([]byte, headerSize), l.flags
	default:
		return nil
	}
	l.due, l.flags, l.unacked = false, 0, 0
	copy(packet, l.id)
	packet[flagsAt] = flags
	binary.BigEndian.PutUint64(packet[sequenceAt:], l.trimmed+uint64(l.sent))
	binary.BigEndian.PutUint64(packet[ackAt:], l.received)
	return packet
}

// trim applies what the other end has reported.
func (l *link) trim() {
	for ; l.trimmed < l.acked && l.sealed > 0; l.trimmed++ {
		if l.sent > 0 {
			l.sent, l.flying = l.sent-1, l.flying-len(*l.packets[0])
		}
		bufpool.Put(l.packets[0])
		l.packets[0] = nil
		l.packets, l.sealed = l.packets[1:], l.sealed-1
	}
	if l.rewind {
		l.rewind, l.sent, l.flying = false, 0, 0
	}
}

package main

import (
	"fmt"
	"math/rand/v2"
)

// A workload is a shape of traffic.
type workload struct {
	publishers  int
	subscribers int // a connection each
	channels    int // taken in random order
	audience    int // subscribers of each channel; channels × audience covers every subscriber
	payloadSize int // at least stampSize
	headers     map[string]string
	patterns    bool // subscribe to each channel through a pattern of its own
	waiting     bool // the publishers are goroutines that share a client and wait for each answer
}

// broadcast is one publisher and one channel, which every subscriber holds.
func broadcast(subscribers, payloadSize int) workload {
	return workload{publishers: 1, subscribers: subscribers, channels: 1, audience: subscribers, payloadSize: payloadSize}
}

// throughput measures the workload at the most that each system can take.
func (w workload) throughput(name string, systems []system) benchmark {
	return benchmark{
		name:     name,
		systems:  systems,
		compared: []*metric{rate, serverCPU},
		shown:    []*metric{clientCPU, latencyP50, latencyP99, peakMemory},
		measure:  func(t *trial) (sample, error) { return w.measure(t, (*source).saturate) },
	}
}

// window is how many messages each publisher may have undelivered: --window-mib
// shared among publishers, and less where the audience would multiply it past
// sixteen times that. It stays below what makes any server cut a subscriber.
func (w workload) window(mebibytes int) int64 {
	const framing = 64 // about what a protocol adds to a payload
	bytes := (mebibytes << 20) * 16 / max(16, w.audience)
	return int64(max(1, bytes/(w.payloadSize+len(flatten(w.headers))+framing)/w.publishers))
}

// flatten returns the bytes of headers, for a protocol that has only a payload.
func flatten(headers map[string]string) (flat []byte) {
	for name, value := range headers {
		flat = append(flat, name+value...)
	}
	return flat
}

// A plan fixes the channel of every message in advance, so that a subscriber
// knows which message must come next.
type plan struct {
	// route is the channel of message n of any publisher, at n modulo its length.
	// It is made of rounds, each of which visits every channel once.
	route []string
	// For each subscriber: what it subscribes to, and its positions in the route.
	names     [][]string
	positions [][]int64
}

func (w workload) plan(seed uint64) plan {
	const rounds = 4
	random := rand.New(rand.NewPCG(seed, 0))
	p := plan{names: make([][]string, w.subscribers), positions: make([][]int64, w.subscribers)}
	channels := make([]string, w.channels)
	audiences := make([][]int, w.channels)
	var seats []int // dealt to channels in turn, so that subscribers have equal shares
	for channel := range channels {
		channels[channel] = fmt.Sprintf("user.%d.feed", channel)
		name := channels[channel]
		if w.patterns {
			name = fmt.Sprintf("user.%d.*", channel)
		}
		if len(seats) < w.audience {
			seats = random.Perm(w.subscribers)
		}
		audiences[channel], seats = seats[:w.audience], seats[w.audience:]
		for _, member := range audiences[channel] {
			p.names[member] = append(p.names[member], name)
		}
	}
	for range rounds {
		for _, channel := range random.Perm(w.channels) {
			for _, member := range audiences[channel] {
				p.positions[member] = append(p.positions[member], int64(len(p.route)))
			}
			p.route = append(p.route, channels[channel])
		}
	}
	return p
}

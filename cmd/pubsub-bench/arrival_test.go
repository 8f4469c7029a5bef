package main

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A fault turns the nth payload for a subscriber into those that it gets.
type fault func(n int, payload []byte) [][]byte

// memoryDriver is a broker in memory, whose first subscriber suffers a fault.
type memoryDriver struct {
	driver
	fault       fault
	subscribers []subscriber
	count       int
}

func (d *memoryDriver) subscribe(_ *trial, subscribers []subscriber) error {
	d.subscribers = subscribers
	return nil
}

func (d *memoryDriver) publisher(*trial, map[string]string) (publisher, error) {
	return call(func(channel string, payload []byte) error {
		for i, s := range d.subscribers {
			if !slices.Contains(s.names, channel) {
				continue
			}
			payloads := [][]byte{bytes.Clone(payload)}
			if i == 0 {
				payloads = d.fault(d.count, payloads[0])
				d.count++
			}
			for _, p := range payloads {
				s.receive(p)
			}
		}
		return nil
	}), nil
}

func TestArrivalCheckCatchesEveryFault(t *testing.T) {
	// Each subscriber holds half of the channels, and so gets half of the messages.
	w := workload{publishers: 1, subscribers: 4, channels: 8, audience: 2, payloadSize: 32}
	const published, last = 1024, 511
	at := func(target int, change func([]byte) [][]byte) fault {
		return func(n int, payload []byte) [][]byte {
			if n == target {
				return change(payload)
			}
			return [][]byte{payload}
		}
	}
	drop := func([]byte) [][]byte { return nil }
	repeat := func(p []byte) [][]byte { return [][]byte{p, p} }
	var held []byte
	swap := func(n int, payload []byte) [][]byte {
		if n == 100 {
			held = payload
			return nil
		}
		return at(101, func(p []byte) [][]byte { return [][]byte{p, held} })(n, payload)
	}
	for name, test := range map[string]struct {
		fault fault
		want  string
	}{
		"none":              {at(-1, nil), ""},
		"loss of the first": {at(0, drop), "lost"},
		"loss":              {at(100, drop), "lost"},
		"loss of the last":  {at(last, drop), "lost"},
		"duplicate":         {at(100, repeat), "repeated"},
		"duplicate of last": {at(last, repeat), "repeated"},
		"reorder":           {swap, "overtaken"},
		"truncation":        {at(100, func(p []byte) [][]byte { return [][]byte{p[:20]} }), "arrived with 20"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var deliveries int64
				s := system{server: noServer("memory"), driver: &memoryDriver{fault: test.fault}}
				_, err := newHarness(&options{}, io.Discard, io.Discard).try(t.Context(), s, func(run *trial) (sample, error) {
					f, err := w.connect(run, published)
					if err == nil {
						deliveries, err = f.run(func(s *source, _ time.Duration) error { return s.emit(published, published, now) }, 0)
					}
					return nil, err
				})
				if test.want == "" && (err != nil || deliveries != 2*published) {
					t.Fatalf("a sound broker gave %d deliveries and error %v", deliveries, err)
				}
				if test.want != "" && (err == nil || !strings.Contains(err.Error(), test.want)) {
					t.Fatalf("got error %v, want one that says %q", err, test.want)
				}
			})
		})
	}
}

func noServer(name string) server {
	return server{name, func(*trial) (endpoints, error) { return endpoints{}, nil }}
}

//go:build interop

package interop_test

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync"
	"testing"
)

// relay passes connections on to a server, and returns a function that breaks those that are open.
func relay(t *testing.T, target string) (address string, cut func()) {
	listener := listen(t)
	var running sync.WaitGroup
	var mutex sync.Mutex
	var open []net.Conn
	cut = func() {
		mutex.Lock()
		defer mutex.Unlock()
		for _, connection := range open {
			connection.Close()
		}
		open = nil
	}
	running.Go(func() {
		defer cut()
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			mutex.Lock()
			open = append(open, near, far)
			mutex.Unlock()
			running.Go(func() { _, _ = io.Copy(near, far) })
			running.Go(func() { _, _ = io.Copy(far, near) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return listener.Addr().String(), cut
}

func TestPythonLeaksNothingOverFiftyReconnections(t *testing.T) {
	t.Parallel()
	s := serve(t)
	address, cut := relay(t, s.address)
	census := start(t, []string{"PUBSUB_SERVER=" + address, "PYTHONPATH=" + filepath.Join(root, "examples/python")},
		python(), filepath.Join(root, "examples/python/checks/census.py"))

	type counts struct{ tasks, threads, files int }
	await := func(want string) (c counts) {
		var stream string
		if _, err := fmt.Sscan(census.line(), &stream, &c.tasks, &c.threads, &c.files); err != nil || stream != want {
			t.Fatalf("want a count after %q (%v) from %s", want, err, census)
		}
		return c
	}
	bothStreamsWork := func() counts {
		await("subscribed")
		s.awaitDurable("census", 0, 1)
		s.publish("work", "")
		defer s.awaitDurable("census", 0, 1)
		return await("consumed")
	}

	first := bothStreamsWork()
	var last counts
	for range 50 {
		cut()
		last = bothStreamsWork()
	}
	t.Logf("at first %+v, at last %+v", first, last)
	const slack = 4 // gRPC's pool of threads breathes; a leak would add 50
	if last.tasks > first.tasks || last.threads > first.threads+slack || last.files > first.files+slack {
		t.Errorf("%+v grew to %+v", first, last)
	}
}

package redisapi_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/server/servertest"
)

func TestAPipelineMayBeWrittenWholeBeforeAnyReplyIsRead(t *testing.T) {
	const count = 1000 // of 20 KB each way, which is more than sockets hold
	text := strings.Repeat("x", 20_000)
	p := listen(t).connect()
	p.send(strings.Repeat(command("PUBLISH", "a", "x")+command("ECHO", text), count) + "quit\r\n")
	if got := p.rest(); got != strings.Repeat(":0\r\n$20000\r\n"+text+"\r\n", count)+"+OK\r\n" {
		t.Errorf("got %d bytes of replies, ending in %q", len(got), got[max(0, len(got)-50):])
	}
}

// readPrefix reads a gap-free start of replies, and returns how many and what follows.
func (p *peer) readPrefix(reply func(i int) string) (count int, next string) {
	p.t.Helper()
	for next = p.next(); next == reply(count); next = p.next() {
		count++
	}
	return count, next
}

func padded(i int) string { return fmt.Sprintf("%01000d", i) }

func numbered(count int, args ...string) string {
	var commands strings.Builder
	for i := range count {
		commands.WriteString(command(append(args, padded(i))...))
	}
	return commands.String()
}

func numberedMessage(i int) string { return "[message a " + padded(i) + "]" }

func TestAClientThatSendsAndNeverReadsIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := inMemory(t, smallBuffers).connect()
		p.send(numbered(2000, "ECHO"))
		if count, next := p.readPrefix(padded); count == 0 || !strings.HasPrefix(next, "-ERR slow consumer") {
			t.Errorf("after %d replies, got %.100q", count, next)
		}
		p.expectEnd()
	})
}

// stall returns a subscriber that has read none of count messages.
func stall(f *fixture, count int) *peer {
	subscriber, publisher := f.connect(), f.connect()
	subscriber.do("subscribe a", "[subscribe a :1]")
	publisher.send(numbered(count, "PUBLISH", "a"))
	publisher.expect(slices.Repeat([]string{":…"}, count)...)
	publisher.do("quit", "+OK")
	publisher.expectEnd()
	synctest.Wait()
	return subscriber
}

func TestACutSubscriberGetsWholeFramesAndThenTheReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, smallBuffers)
		subscriber := stall(f, 2000)
		f.connect().do("pubsub numsub a", "[a :0]")
		time.Sleep(50 * time.Second)
		subscriber.do("ping")
		const want = "-ERR slow consumer: it fell behind by more than its buffer of 262144 bytes"
		if count, next := subscriber.readPrefix(numberedMessage); count == 0 || next != want {
			t.Errorf("after %d messages, got %.100q", count, next)
		}
		subscriber.expectEnd()
	})
}

func TestACutSubscriberThatNeverReadsIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, smallBuffers)
		stall(f, 2000)
		p := f.connect()
		p.do("info clients", "# Clients\r\nconnected_clients:2\r\n")
		time.Sleep(61 * time.Second)
		p.do("info clients", "# Clients\r\nconnected_clients:1\r\n")
	})
}

func TestASubscriberThatKeepsReadingSurvivesABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, smallBuffers)
		subscriber, publisher := f.connect(), f.connect()
		subscriber.do("subscribe a", "[subscribe a :1]")
		var publishing sync.WaitGroup
		defer publishing.Wait()
		publishing.Go(func() { must(io.WriteString(publisher, numbered(2000, "PUBLISH", "a"))) })
		for i := range 2000 {
			subscriber.expect(numberedMessage(i))
			time.Sleep(time.Millisecond)
		}
	})
}

func TestAClosedSubscriberIsNoLongerCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t)
		_ = stall(f, 100).Close()
		synctest.Wait()
		f.connect().do("publish a x", ":0")
	})
}

func TestShutdownFlushesAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reason = "-ERR the server is shutting down; reconnect"
		f := inMemory(t)
		behind, idle := stall(f, 1000), f.connect()
		idle.do("ping", "+PONG")
		start := time.Now()
		var stopping sync.WaitGroup
		stopping.Go(func() { f.shutDown(time.Minute) })
		idle.expectEnd(reason)
		time.Sleep(3 * time.Second)
		if count, next := behind.readPrefix(numberedMessage); count != 1000 || next != reason {
			t.Errorf("after %d messages, got %.100q", count, next)
		}
		if stopping.Wait(); time.Since(start) > 4*time.Second {
			t.Errorf("shutdown took %s", time.Since(start))
		}
	})
}

func TestShutdownWaitsNoLongerThanItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t)
		stall(f, 1000)
		start := time.Now()
		if f.shutDown(5 * time.Second); time.Since(start) != 5*time.Second {
			t.Errorf("shutdown took %s", time.Since(start))
		}
	})
}

func TestAnIdleConnectionHoldsNoLargeBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heap := func() int {
			time.Sleep(2 * time.Second)
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // pools outlast one collection
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc)
		}
		const connections = 8
		f, before := inMemory(t), heap()
		for range connections {
			p := f.connect()
			p.send(command("ECHO", strings.Repeat("x", 200<<10)))
			p.expect("x…")
			p.send(command(append([]string{"PUBSUB", "NUMSUB"}, slices.Repeat([]string{"a"}, 5000)...)...))
			p.expect("[a :0…")
			p.send(command("PUBLISH", "a", strings.Repeat("x", 200<<10)))
			p.expect(":0")
		}
		if each := (heap() - before) / connections; each > 32<<10 {
			t.Errorf("each connection holds %d bytes", each)
		}
	})
}

// A faultyListener passes each connection through a function of the test's.
type faultyListener struct {
	*pipeListener
	accept func(next func() (net.Conn, error)) (net.Conn, error)
}

func (l faultyListener) Accept() (net.Conn, error) { return l.accept(l.pipeListener.Accept) }

func serveFaulty(t *testing.T, accept func(next func() (net.Conn, error)) (net.Conn, error)) *fixture {
	listener := faultyListener{newPipeListener(), accept}
	return serve(t, servertest.New(t), listener, listener.dial)
}

func TestRunningOutOfDescriptorsIsSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := 5
		serveFaulty(t, func(next func() (net.Conn, error)) (net.Conn, error) {
			if failures--; failures >= 0 {
				return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", syscall.EMFILE)}
			}
			return next()
		}).connect().do("ping", "+PONG")
	})
}

// A mined connection panics when it is to write a certain word.
type mined struct{ net.Conn }

func (c mined) Write(bytes []byte) (int, error) {
	if strings.Contains(string(bytes), "boom") {
		panic("boom")
	}
	return c.Conn.Write(bytes)
}

func TestAPanicEndsOnlyItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveFaulty(t, func(next func() (net.Conn, error)) (net.Conn, error) {
			conn, err := next()
			return mined{conn}, err
		})
		for _, commands := range []string{"echo boom", "subscribe boom"} {
			p := f.connect()
			p.do(commands)
			p.rest()
		}
		f.connect().do("publish boom x", ":0")
	})
}

func TestAClientThatHangsUpItsSideStillGetsItsReplies(t *testing.T) {
	p := listen(t).connect()
	p.do("publish a 1;publish a 2;subscribe a")
	if err := p.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	p.expectEnd(":0", ":0", "[subscribe a :1]")
}

func TestASubscriberThatIsBehindAtShutdownMayStillSendACommand(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells how much of a socket's output is left")
	}
	const count = 1000 // more than the subscriber's socket takes, and less than the server's
	f := listen(t)
	behind, idle, publisher := f.connect(), f.connect(), f.connect()
	behind.do("subscribe a", "[subscribe a :1]")
	idle.do("subscribe b", "[subscribe b :1]")
	publisher.send(numbered(count, "PUBLISH", "a"))
	publisher.expect(slices.Repeat([]string{":1"}, count)...)

	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(func() { _ = f.Shutdown(t.Context()) })
	// The one with nothing to read shows when the server has stopped waiting for such.
	idle.rest()
	for err := error(nil); err == nil; {
		_, err = io.WriteString(idle, "ping\r\n")
	}
	behind.send("ping\r\n")
	if got, next := behind.readPrefix(numberedMessage); got != count || !strings.Contains(next, "shutting down") {
		t.Errorf("after %d messages, got %.100q", got, next)
	}
}

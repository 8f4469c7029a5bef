package main

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/pubsub/pubsub/server/servertest"
)

func TestEachNameIsConfirmedWithRedissCount(t *testing.T) {
	sh := newShell(t)
	subscriber := sh.start("subscribe", "one", "two", "one", "-n", "1")
	for _, want := range []string{"subscribe\tone\t1\n", "subscribe\ttwo\t2\n", "subscribe\tone\t2\n"} {
		subscriber.await(subscriber.stdout, want)
	}
	sh.run("publish", "three", "lost").prints("0\n")
	sh.pipe("hello\nunseen\n", "publish", "two")
	subscriber.wait().prints("message\ttwo\thello\n")

	patterns := sh.start("psubscribe", "f*", "-o", "json")
	patterns.await(patterns.stdout, `{"type":"psubscribe","pattern":"f*","count":1}`)
}

func TestEachEventIsOneLineWithNoControlCharacter(t *testing.T) {
	sh := newShell(t)
	text := sh.listen("psubscribe", "n*", "-n", "3")
	json := sh.listen("psubscribe", "n*", "-n", "3", "-o", "json")

	sh.run("publish", "n\x1b", "新\t<\"\\>\r\n\x7f\u009b\u202e", "-H", "b=\a;c=d,e", "-H", "a=1").prints("2\n")
	sh.run("publish", "n", "\xff\x9b").prints("2\n")
	sh.run("publish", "n", "").prints("2\n")

	text.wait().prints("" +
		"pmessage\tn*\tn\\u001b\t" + `新\t<"\\>\r\n\u007f\u009b\u202e` + "\ta=1\tb=\\u0007;c=d,e\n" +
		"pmessage\tn*\tn\t" + `\xff\x9b` + "\n" +
		"pmessage\tn*\tn\t\n")
	json.wait().prints(`{"type":"pmessage","pattern":"n*","channel":"n\u001b","payload":"新\t<\"\\>\r\n\u007f\u009b\u202e","headers":{"a":"1","b":"\u0007;c=d,e"}}
{"type":"pmessage","pattern":"n*","channel":"n","payload_base64":"/5s="}
{"type":"pmessage","pattern":"n*","channel":"n","payload":""}
`)
}

// relay forwards connections to a server, and hands the test each one to cut.
func relay(t *testing.T, server string) (addr string, connections <-chan net.Conn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	accepted := make(chan net.Conn, 100)
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	forward := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far := must(net.Dial("tcp", server))
			running.Go(func() { forward(far, near) })
			running.Go(func() { forward(near, far) })
			accepted <- near
		}
	})
	return listener.Addr().String(), accepted
}

func TestALostConnectionIsReportedOnStandardError(t *testing.T) {
	server := servertest.Listen(t).Addr()
	addr, connections := relay(t, server)
	sh := shellAt(t, server)
	subscriber := sh.listen("subscribe", "news", "-n", "1", "--server", addr)

	(<-connections).Close()
	subscriber.await(subscriber.stderr, "disconnected")
	subscriber.await(subscriber.stderr, "messages may have been missed")
	sh.run("publish", "news", "again")
	subscriber.wait().prints("message\tnews\tagain\n")
}

func TestAPublisherThatLosesItsConnectionStops(t *testing.T) {
	server := servertest.Listen(t).Addr()
	addr, connections := relay(t, server)
	sh := shellAt(t, server)
	subscriber, publisher := sh.listen("subscribe", "news"), sh.start("publish", "news", "--server", addr)
	publisher.write("a\n")
	subscriber.await(subscriber.stdout, "a\n")

	(<-connections).Close()
	_, _ = io.WriteString(publisher.stdin, "b\n") // it may have stopped already
	publisher.wait().fails(exitFailure, addr, "the server acknowledged")
}

package direct_test

import (
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pubsub/pubsub/internal/direct"
)

const asEcho = "DIRECT_TEST_ECHO"

// The echo has a process of its own, where no test's timer wakes the runtime.
func TestMain(m *testing.M) {
	if os.Getenv(asEcho) == "" {
		m.Run()
	} else if conn, err := net.FileConn(os.Stdin); err == nil {
		echo(direct.Wrap(conn))
	}
}

// echo returns each byte, but a 0 only once it has been preempted.
func echo(conn net.Conn) {
	data := make([]byte, 1)
	for _, err := conn.Read(data); err == nil; _, err = conn.Read(data) {
		if data[0] == 0 {
			var preempted atomic.Bool
			go preempted.Store(true)
			for !preempted.Load() {
				continue
			}
		}
		_, _ = conn.Write(data)
	}
}

func TestWorkThatADirectReadBringsInIsPreempted(t *testing.T) {
	near, far := pair(t)
	socket, err := far.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Stdin, child.Env = socket, append(os.Environ(), asEcho+"=1", "GOMAXPROCS=1")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })

	// A monitor that oversleeps does so for a minute.
	_ = near.SetDeadline(time.Now().Add(40 * time.Second))
	for i := range 2500 {
		data := []byte{byte(i)}
		if _, err = near.Write(data); err == nil {
			_, err = io.ReadFull(near, data)
		}
		if err != nil {
			t.Fatalf("byte %d: %v", i, err)
		}
	}
}

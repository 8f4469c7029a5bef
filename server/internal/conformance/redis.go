package conformance

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// StartRedis runs the redis-server on PATH until the test ends, and returns its
// address. Without one it skips the test, or fails it if CI is true.
func StartRedis(tb testing.TB) string {
	tb.Helper()
	program, err := exec.LookPath("redis-server")
	if err != nil {
		if os.Getenv("CI") == "true" {
			tb.Fatal(err)
		}
		tb.Skip(err)
	}
	// Redis cannot choose a port, and another process may take the one chosen for it.
	var log strings.Builder
	for range 3 {
		addr := freeAddr(tb)
		redis := exec.CommandContext(tb.Context(), program,
			"--bind", addr.IP.String(), "--port", strconv.Itoa(addr.Port), "--save", "", "--dir", tb.TempDir())
		output, err := redis.StdoutPipe()
		if err == nil {
			err = redis.Start()
		}
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { _ = redis.Wait() }) // the end of the test has killed it
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if strings.Contains(lines.Text(), "Ready to accept connections") {
				return addr.String()
			}
			log.WriteString(lines.Text() + "\n")
		}
	}
	tb.Fatalf("redis-server did not start:\n%s", &log)
	return ""
}

func freeAddr(tb testing.TB) *net.TCPAddr {
	tb.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		tb.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr)
}

package soak

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/internal/child"
	"github.com/pubsub/pubsub/internal/soak/history"
)

var (
	reloadedLine = regexp.MustCompile(`reloaded the users`)
	alarmingLine = regexp.MustCompile(`(?m)^.*(level=ERROR|WARNING: DATA RACE).*`)
	natsLine     = regexp.MustCompile(`Server is ready`)
)

// servers are the processes of a round.
type servers struct {
	Config
	incident func(format string, args ...any)

	nodes, nats             []*process
	addresses               []atomic.Pointer[map[string]string] // by node and protocol; nil while it is down
	memberToken, guestToken string
}

func (s *servers) data(name string) string { return filepath.Join(s.Directory, "data", name) }

func (s *servers) newProcess(name string, arguments ...string) *process {
	return &process{name: name, log: filepath.Join(s.Directory, name+".log"), arguments: arguments, incident: s.incident}
}

func (s *servers) start(ctx context.Context) error {
	if runtime.GOOS != "linux" {
		return errors.New("the soak needs Linux")
	}
	s.memberToken, s.guestToken = rand.Text(), rand.Text()
	if err := errors.Join(os.MkdirAll(s.data(""), 0o700), s.writeUsers(false)); err != nil {
		return err
	}
	var cluster []string
	if s.Nodes > 1 {
		urls, err := s.startNATS(ctx)
		if err != nil {
			return err
		}
		cluster = []string{"--nats", urls, "--cluster", "soak"}
	}
	s.addresses = make([]atomic.Pointer[map[string]string], s.Nodes)
	for i := range s.Nodes {
		name := fmt.Sprint("node-", i)
		s.nodes = append(s.nodes, s.newProcess(name, append([]string{
			s.Server, "serve", "--listen", "127.0.0.1:0", "--redis-listen", "127.0.0.1:0",
			"--data-dir", s.data(name), "--users", s.data("users.yaml"),
			"--buffer", fmt.Sprint(bufferBytes), "--max-payload", fmt.Sprint(maxPayloadBytes),
			// A grace that cannot run out leaves no excuse for cutting a healthy reader.
			"--slow-grace", "1m",
		}, cluster...)...))
	}
	var starting errgroup.Group
	for i := range s.nodes {
		starting.Go(func() error { return s.startNode(ctx, i) })
	}
	return starting.Wait()
}

func (s *servers) startNode(ctx context.Context, i int) error {
	if err := s.nodes[i].start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	addresses, err := s.nodes[i].Addresses(ctx, 2)
	if err != nil {
		return err
	}
	s.addresses[i].Store(&addresses)
	return nil
}

// restartNode stops a node in the given way, and starts it again.
func (s *servers) restartNode(ctx context.Context, i int, stop func(*process)) error {
	s.addresses[i].Store(nil) // its ports are about to be anybody's
	stop(s.nodes[i])
	return s.startNode(ctx, i)
}

// address returns where a node listens, or "" while it is down.
func (s *servers) address(node int, protocol string) string {
	if addresses := s.addresses[node].Load(); addresses != nil {
		return (*addresses)[protocol]
	}
	return ""
}

// startNATS starts one NATS server for each node, and returns their URLs.
func (s *servers) startNATS(ctx context.Context) (string, error) {
	addresses, err := child.FreeAddresses(2 * s.Nodes)
	if err != nil {
		return "", err
	}
	clients, routes := addresses[:s.Nodes], addresses[s.Nodes:]
	cluster := rand.Text()
	for i := range s.Nodes {
		name := fmt.Sprint("nats-", i)
		settings := fmt.Sprintf(`
			server_name: %q
			listen: %q
			jetstream { store_dir: %q, sync_interval: always }
			cluster { name: %q, listen: %q, routes: ["nats://%s"] }
			`, name, clients[i], s.data(name), cluster, routes[i], strings.Join(routes, `", "nats://`))
		if err := os.WriteFile(s.data(name+".conf"), []byte(settings), 0o600); err != nil {
			return "", err
		}
		s.nats = append(s.nats, s.newProcess(name, s.NATSServer, "--config", s.data(name+".conf")))
		if err := s.startNATSServer(ctx, i); err != nil {
			return "", err
		}
	}
	return "nats://" + strings.Join(clients, ",nats://"), nil
}

func (s *servers) startNATSServer(ctx context.Context, i int) error {
	if err := s.nats[i].start(); err != nil {
		return err
	}
	return s.nats[i].await(ctx, natsLine, 1)
}

// writeUsers grants everything to both users, but for a guest's guarded channel if revoked.
func (s *servers) writeUsers(revoked bool) error {
	const entry = "- {name: %s, token_sha256: \"%x\", publish: %[3]s, subscribe: %[3]s, group: ['*'], consume: ['*'], manage: ['*']}\n"
	guest := "['live.*', 'kept.*', " + history.Guarded + "]"
	if revoked {
		guest = "['live.*', 'kept.*']"
	}
	users := fmt.Sprintf(entry, "member", sha256.Sum256([]byte(s.memberToken)), "['*']") +
		fmt.Sprintf(entry, "guest", sha256.Sum256([]byte(s.guestToken)), guest)
	return os.WriteFile(s.data("users.yaml"), []byte(users), 0o600)
}

// reloadUsers returns once every node has applied the change.
func (s *servers) reloadUsers(ctx context.Context, revoked bool) error {
	if err := s.writeUsers(revoked); err != nil {
		return err
	}
	for _, node := range s.nodes {
		before := len(reloadedLine.FindAllString(node.Log(), -1))
		node.Signal(syscall.SIGHUP)
		if err := node.await(ctx, reloadedLine, before+1); err != nil {
			return err
		}
	}
	return nil
}

// close kills every process, and reports the errors in the nodes' logs.
func (s *servers) close() {
	for _, p := range slices.Concat(s.nodes, s.nats) {
		p.kill()
	}
	for _, node := range s.nodes {
		log, _ := os.ReadFile(node.log) // of all its lives, if it has had any
		for _, line := range alarmingLine.FindAll(log, -1) {
			s.incident("%s logged: %.300s", node.name, line)
		}
	}
	s.nodes, s.nats = nil, nil
}

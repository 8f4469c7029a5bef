package redisapi_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/client"
)

var python = flag.String("python", "", "a Python that has redis-py; turns on the tests that `make redis-clients` runs")

// An echoer is a stock client with default settings. It subscribes to "question",
// publishes "ready" to "answer", and then repeats there the first message it gets.
type echoer func(ctx context.Context, addr string) error

// exchange plays the gRPC client's side.
func exchange(t *testing.T, echo echoer) {
	const question = "héllo from gRPC"
	f := listen(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := f.Client()
	answers := must(c.Subscribe(ctx, client.Channel("answer")))
	sides, ctx := errgroup.WithContext(ctx)
	sides.Go(func() error { return echo(ctx, f.redisAddr) })
	sides.Go(func() error {
		for m, err := range answers.Messages(ctx) {
			if err != nil || string(m.Payload) == question {
				return err
			}
			if string(m.Payload) != "ready" {
				return fmt.Errorf("the answer is %q", m.Payload)
			}
			if receivers, err := c.Publish(ctx, "question", []byte(question)); receivers != 1 {
				return errors.Join(fmt.Errorf("the question had %d receivers", receivers), err)
			}
		}
		return errors.New("there was no answer")
	})
	if err := sides.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestGoRedisTalksToAGRPCClient(t *testing.T) {
	exchange(t, func(ctx context.Context, addr string) error {
		c := redis.NewClient(&redis.Options{Addr: addr})
		defer c.Close()
		subscription := c.Subscribe(ctx, "question")
		defer subscription.Close()
		if _, err := subscription.Receive(ctx); err != nil {
			return err
		}
		if err := c.Publish(ctx, "answer", "ready").Err(); err != nil {
			return err
		}
		m, err := subscription.ReceiveMessage(ctx)
		if err != nil {
			return err
		}
		_, err = c.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Publish(ctx, "answer", m.Payload).Err() })
		return err
	})
}

func TestRueidisTalksToAGRPCClient(t *testing.T) {
	exchange(t, func(ctx context.Context, addr string) error {
		c, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
		if err != nil {
			return err
		}
		defer c.Close()
		// This one connection both subscribes and publishes.
		conn, release := c.Dedicate()
		defer release()
		questions := make(chan string, 1)
		ended := conn.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { questions <- m.Message }})
		answer := func(text string) error {
			return conn.Do(ctx, c.B().Publish().Channel("answer").Message(text).Build()).Error()
		}
		if err := errors.Join(conn.Do(ctx, c.B().Subscribe().Channel("question").Build()).Error(), answer("ready")); err != nil {
			return err
		}
		select {
		case question := <-questions:
			return answer(question)
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func TestOtherLanguagesTalkToAGRPCClient(t *testing.T) {
	if *python == "" {
		t.Skip("run `make redis-clients`")
	}
	for name, echo := range map[string]echoer{
		"redis-cli":  redisCLI,
		"redis-py":   script(*python, "testdata/redis_py.py"),
		"ioredis":    script("node", "testdata/ioredis.mjs"),
		"node-redis": script("node", "testdata/node-redis.mjs"),
	} {
		t.Run(name, func(t *testing.T) { exchange(t, echo) })
	}
}

func script(interpreter, path string) echoer {
	return func(ctx context.Context, addr string) error {
		host, port, _ := net.SplitHostPort(addr)
		return run(exec.CommandContext(ctx, interpreter, path, host, port))
	}
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

func redisCLI(ctx context.Context, addr string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cli := func(args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, "redis-cli", append([]string{"-e", "-u", "redis://" + addr}, args...)...)
	}
	subscriber := cli("subscribe", "question")
	output := bufio.NewScanner(must(subscriber.StdoutPipe()))
	if err := subscriber.Start(); err != nil {
		return err
	}
	defer func() { stop(); _ = subscriber.Wait() }()
	// A confirmation and a message take three lines each.
	thirdLine := func() string {
		for range 3 {
			output.Scan()
		}
		return output.Text()
	}
	if count := thirdLine(); count != "1" {
		return fmt.Errorf("redis-cli counts %q subscriptions", count)
	}
	if err := run(cli("publish", "answer", "ready")); err != nil {
		return err
	}
	return run(cli("publish", "answer", thirdLine()))
}

package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server/servertest"
)

// connectForExample stands in for client.New("127.0.0.1:50051").
func connectForExample() (c *client.Client, shutDown func()) {
	server, err := servertest.Start(withDurables)
	if err != nil {
		log.Fatal(err)
	}
	return server.Client(), func() { _ = server.Close() }
}

func Example() {
	ctx := context.Background()
	c, shutDown := connectForExample()
	defer shutDown()

	sub, err := c.Subscribe(ctx, client.Channel("news"), client.Pattern("orders.*"))
	if err != nil {
		panic(err)
	}
	defer sub.Close()

	receivers, err := c.Publish(ctx, "orders.eu", []byte("two teapots"))
	if err != nil {
		panic(err)
	}
	fmt.Println("receivers:", receivers)

	for m, err := range sub.Messages(ctx) {
		if errors.Is(err, client.ErrGap) {
			continue // reconnected: reload whatever the messages keep up to date
		}
		if err != nil {
			panic(err)
		}
		fmt.Printf("%s, by %s: %s\n", m.Channel, m.Pattern, m.Payload)
		break
	}
	// Output:
	// receivers: 1
	// orders.eu, by orders.*: two teapots
}

func ExamplePublisher() {
	c, shutDown := connectForExample()
	defer shutDown()

	p := c.Publisher(context.Background())
	for _, channel := range []string{"sensors.1", "", "sensors.3"} {
		if err := p.Send(client.Message{Channel: channel, Payload: []byte("21.5")}); err != nil {
			break // Close returns it too
		}
	}
	fmt.Println(p.Close())
	published, _ := p.Totals()
	fmt.Println("published:", published)
	// Output:
	// message 2: the channel is empty
	// published: 2
}

func ExampleMux() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, shutDown := connectForExample()
	defer shutDown()

	var mux client.Mux
	mux.Handle(client.Pattern("orders.*"), func(_ context.Context, m client.Message) error {
		fmt.Printf("%s: %s\n", m.Channel, m.Payload)
		cancel()
		return nil
	})
	mux.HandleGap(func(_ context.Context, gap error) error {
		log.Print(gap)
		return nil
	})
	served := make(chan error)
	go func() { served <- c.Serve(ctx, &mux) }()

	if err := mux.Sync(ctx); err != nil {
		panic(err)
	}
	if _, err := c.Publish(context.Background(), "orders.eu", []byte("two teapots")); err != nil {
		panic(err)
	}
	fmt.Println(<-served)
	// Output:
	// orders.eu: two teapots
	// context canceled
}

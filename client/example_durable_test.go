package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/pubsub/pubsub/client"
)

func ExampleClient_Consume() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, shutDown := connectForExample()
	defer shutDown()

	billing := client.Durable{Name: "billing", Patterns: []string{"orders.*"}, MaxFailures: 5}
	if _, err := c.PutDurable(ctx, billing); err != nil {
		panic(err)
	}
	receipt, err := c.PublishMessage(ctx, client.Message{Channel: "orders.eu", Payload: []byte("two teapots")})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%+v\n", receipt)

	err = c.Consume(ctx, billing, func(_ context.Context, m client.Message) error {
		fmt.Printf("message %d, attempt %d: %s\n", m.Sequence, m.Attempt, m.Payload)
		if m.Attempt == 1 {
			return errors.New("the ledger is busy") // it comes again
		}
		stop()
		return nil
	})
	fmt.Println(err)
	// Output:
	// {Receivers:0 Stored:1}
	// message 1, attempt 1: two teapots
	// message 1, attempt 2: two teapots
	// context canceled
}

func ExampleTopic_InGroup() {
	ctx := context.Background()
	c, shutDown := connectForExample()
	defer shutDown()

	for range 3 {
		worker, err := c.Subscribe(ctx, client.Channel("thumbnails").InGroup("workers"))
		if err != nil {
			panic(err)
		}
		defer worker.Close()
	}
	fmt.Println(c.Publish(ctx, "thumbnails", []byte("teapot.png")))
	// Output: 1 <nil>
}

// Command shop is the shop's three services: order CHANNEL FILE..., cache and bill.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/pubsub/pubsub/client"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := client.New(cmp.Or(os.Getenv("PUBSUB_SERVER"), "127.0.0.1:50051"))
	if err != nil {
		return err
	}
	defer c.Close()

	switch {
	case len(args) > 2 && args[0] == "order":
		return order(ctx, c, args[1], args[2:])
	case len(args) == 1 && args[0] == "cache":
		return cache(ctx, c)
	case len(args) == 1 && args[0] == "bill":
		return bill(ctx, c)
	}
	return errors.New("usage: shop order CHANNEL FILE... | cache | bill")
}

// order publishes each file as an order.
func order(ctx context.Context, c *client.Client, channel string, files []string) error {
	var orders []client.Message
	for _, file := range files {
		payload, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		headers := map[string]string{"order": filepath.Base(file)}
		orders = append(orders, client.Message{Channel: channel, Payload: payload, Headers: headers})
	}

	if len(orders) == 1 {
		receipt, err := c.PublishMessage(ctx, orders[0])
		if err != nil {
			return err
		}
		fmt.Printf("published 1, received %d\n", receipt.Receivers)
		return nil
	}

	publisher := c.Publisher(ctx)
	for _, order := range orders {
		if err := publisher.Send(order); err != nil {
			break // Close returns it too
		}
	}
	if err := publisher.Close(); err != nil {
		return err
	}
	published, receivers := publisher.Totals()
	fmt.Printf("published %d, received %d\n", published, receivers)
	return nil
}

// cache keeps each order's ETag, and forgets them all whenever one may be stale.
func cache(ctx context.Context, c *client.Client) error {
	subscription, err := c.Subscribe(ctx, client.Channel("cache.clear"), client.Pattern("orders.*"))
	if err != nil {
		return err
	}
	defer subscription.Close()

	etags := map[string][sha256.Size]byte{}
	forget := func() {
		fmt.Println("cleared", len(etags))
		clear(etags)
	}
	forget()
	for message, err := range subscription.Messages(ctx) {
		switch name := message.Headers["order"]; {
		case errors.Is(err, client.ErrGap): // it has reconnected and subscribed again
			if end, ok := errors.AsType[*client.Error](err); ok {
				log.Printf("stream ended (%s): %s", end.Reason, end.Detail)
			}
			forget()
		case err != nil:
			return err
		case message.Channel == "cache.clear":
			forget()
		case name != "":
			etags[name] = sha256.Sum256(message.Payload)
			fmt.Printf("cached %s %s %x\n", message.Channel, name, etags[name])
		}
	}
	return nil
}

// bill bills every order, even those that were published while it was not running.
func bill(ctx context.Context, c *client.Client) error {
	billing := client.Durable{Name: "billing", Patterns: []string{"orders.*"}, MaxFailures: 3}
	return c.Consume(ctx, billing, func(_ context.Context, message client.Message) error {
		name := message.Headers["order"]
		if name == "" {
			return errors.New("the order has no name")
		}
		fmt.Printf("billed %s %s %x\n", message.Channel, name, sha256.Sum256(message.Payload))
		return nil
	})
}

package hub_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/pubsub/pubsub/hub"
)

func Example() {
	ctx := context.Background()
	h := hub.New(hub.Options{})

	listener := h.NewListener()
	defer listener.Close(io.EOF)
	if err := listener.Subscribe(hub.Topic{Kind: hub.Pattern, Name: "news.*"}); err != nil {
		log.Fatal(err)
	}

	receivers, err := h.NewPublisher().Publish(ctx, hub.Message{Channel: "news.art", Payload: []byte("hello")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("receivers:", receivers)

	listener.Finish(io.EOF) // what is waiting still arrives
	for event, err := range listener.Events(ctx) {
		switch {
		case err != nil:
			fmt.Println("ended:", err)
		case event.Confirmation != nil:
			fmt.Println("subscribed to", event.Confirmation.Name)
		default:
			fmt.Printf("%s on %s\n", event.Message.Payload, event.Message.Channel)
		}
	}
	// Output:
	// receivers: 1
	// subscribed to news.*
	// hello on news.art
	// ended: EOF
}

package client_test

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/pubsub/pubsub/client"
)

// W3C trace context travels in a message's headers, which OpenTelemetry can use as
// its carrier.
func Example_traceContext() {
	c, shutDown := connectForExample()
	defer shutDown()
	sub, err := c.Subscribe(context.Background(), client.Channel("orders.eu"))
	if err != nil {
		panic(err)
	}
	defer sub.Close()
	var w3c propagation.TraceContext

	// A real publisher's context has its span from a tracer.
	ctx := trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{15: 0xab}, SpanID: trace.SpanID{7: 0xcd}, TraceFlags: trace.FlagsSampled,
	}))
	headers := propagation.MapCarrier{}
	w3c.Inject(ctx, headers)
	if _, err := c.PublishMessage(ctx, client.Message{Channel: "orders.eu", Headers: headers}); err != nil {
		panic(err)
	}

	for m, err := range sub.Messages(context.Background()) {
		if err != nil {
			panic(err)
		}
		ctx := w3c.Extract(context.Background(), propagation.MapCarrier(m.Headers))
		fmt.Println("traceparent:", m.Headers["traceparent"])
		fmt.Println("parent span:", trace.SpanContextFromContext(ctx).SpanID())
		break
	}
	// Output:
	// traceparent: 00-000000000000000000000000000000ab-00000000000000cd-01
	// parent span: 00000000000000cd
}

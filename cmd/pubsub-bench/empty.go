package main

import (
	"context"
	"net"
	"os"

	"google.golang.org/grpc"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// emptyServer is grpc-go as shipped with a Publish that does nothing: the cost
// of a unary call itself. The benchmark runs its own binary to serve it.
var emptyServer = server{"empty-handler", func(t *trial) (endpoints, error) {
	self, err := os.Executable()
	if err != nil {
		return endpoints{}, err
	}
	address, _, err := freeAddress()
	if err != nil {
		return endpoints{}, err
	}
	return endpoints{address, address}, t.serveCommand(t.command(self, "serve-empty", address), address)
}}

// serveEmpty is the hidden command behind emptyServer.
type serveEmpty struct {
	Address string `arg:""`
}

// Run is called by kong.
func (s *serveEmpty) Run(ctx context.Context) error {
	listener, err := net.Listen("tcp", s.Address)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	pubsubv1.RegisterPubSubServer(server, emptyService{})
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(listener)
}

type emptyService struct {
	pubsubv1.UnimplementedPubSubServer
}

func (emptyService) Publish(context.Context, *pubsubv1.PublishRequest) (*pubsubv1.PublishResponse, error) {
	return &pubsubv1.PublishResponse{}, nil
}

package grpcapi

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// interceptors lists the middleware, outermost first.
func (s *Server) interceptors() []grpc.ServerOption {
	recoverWith := recovery.WithRecoveryHandler(s.broker.Recovered)
	logUnary, logStream := s.logging()
	unary := []grpc.UnaryServerInterceptor{logUnary, admitUnary, recovery.UnaryServerInterceptor(recoverWith)}
	stream := []grpc.StreamServerInterceptor{logStream, admitStream, recovery.StreamServerInterceptor(recoverWith)}
	if metrics := s.config.Metrics; metrics != nil {
		unary = slices.Insert(unary, 0, metrics.UnaryServerInterceptor())
		stream = slices.Insert(stream, 0, metrics.StreamServerInterceptor())
	}
	if !s.broker.Open() {
		unary = append(unary, auth.UnaryServerInterceptor(s.authenticate))
		stream = append(stream, auth.StreamServerInterceptor(s.authenticate))
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary...), grpc.ChainStreamInterceptor(stream...)}
}

// admit runs a call within its connection's limit, and gives it its status.
func admit(ctx context.Context, call func() error) error {
	c := connectionOf(ctx)
	if err := c.enter(); err != nil {
		return finish(ctx, err)
	}
	defer c.leave()
	return finish(ctx, call())
}

func admitUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, err error) {
	err = admit(ctx, func() error {
		response, err = next(ctx, request)
		return err
	})
	return response, err
}

func admitStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	return admit(stream.Context(), func() error { return next(service, metered(stream)) })
}

// logging logs each call as it ends, and never a payload. Below debug level,
// routine calls skip the middleware, which costs more than a publish, and go
// through it afterwards only if they failed.
func (s *Server) logging() (grpc.UnaryServerInterceptor, grpc.StreamServerInterceptor) {
	logger := logging.LoggerFunc(func(ctx context.Context, level logging.Level, message string, fields ...any) {
		s.config.Logger.Log(ctx, slog.Level(level), message, fields...)
	})
	options := []logging.Option{
		logging.WithLogOnEvents(logging.FinishCall),
		logging.WithDisableLoggingFields(logging.SystemTag[0], logging.ComponentFieldKey, logging.MethodTypeFieldKey),
	}
	logUnary, logStream := logging.UnaryServerInterceptor(logger, options...), logging.StreamServerInterceptor(logger, options...)
	skips := func(ctx context.Context, method string) bool {
		routine := strings.HasPrefix(method, pubsubv1.PubSub_Publish_FullMethodName) || strings.HasPrefix(method, "/grpc.")
		return routine && !s.config.Logger.Enabled(ctx, slog.LevelDebug) ||
			!s.config.Logger.Enabled(ctx, slog.LevelError)
	}
	failed := func(err error) bool { return err != nil && status.Code(err) != codes.Canceled }

	unary := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if !skips(ctx, info.FullMethod) {
			return logUnary(ctx, request, info, next)
		}
		response, err := next(ctx, request)
		if failed(err) {
			return logUnary(ctx, request, info, func(context.Context, any) (any, error) { return nil, err })
		}
		return response, err
	}
	stream := func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		if !skips(stream.Context(), info.FullMethod) {
			return logStream(service, stream, info, next)
		}
		err := next(service, stream)
		if failed(err) {
			return logStream(service, stream, info, func(any, grpc.ServerStream) error { return err })
		}
		return err
	}
	return unary, stream
}

// guard makes a service's unary methods decode with decode. That happens before
// the interceptors run, so a refusal is sent through them, to be logged and counted
// like any other, and to come only after authentication. It also has large answers
// counted until they are read.
func (s *Server) guard(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods = slices.Clone(service.Methods)
	for i, method := range service.Methods {
		service.Methods[i].Handler = func(impl any, ctx context.Context, receive func(any) error, chain grpc.UnaryServerInterceptor) (any, error) {
			response, err := method.Handler(impl, ctx, func(request any) error {
				err := s.decode(receive, request.(proto.Message))
				if refusal, refused := err.(*broker.Error); refused { //nolint:errorlint // decode wraps nothing
					info := &grpc.UnaryServerInfo{Server: impl, FullMethod: "/" + service.ServiceName + "/" + method.MethodName}
					_, err = chain(ctx, request, info, func(context.Context, any) (any, error) { return nil, refusal })
				}
				return err
			}, chain)
			if err != nil {
				return nil, err
			}
			return connectionOf(ctx).answer(response.(proto.Message))
		}
	}
	return &service
}

// decode receives a generated message, and refuses one that is malformed or holds
// too many items.
func (s *Server) decode(receive func(any) error, message proto.Message) error {
	request := wire.Request{Message: message, MaxItems: s.config.MaxRequestItems}
	if err := receive(&request); err != nil {
		return err
	}
	if request.Err != nil {
		return unreadable(request.Err)
	}
	return nil
}

package server_test

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// An accessRow is one RPC: a request in JSON, the least grants that it needs, and
// patterns for its first response, or its status, without and with them.
type accessRow struct {
	request, grants string
	without, with   string
	public          bool
}

const (
	isRefused = `^PermissionDenied$`
	isEmpty   = `^{}$`
)

// The server has a subscriber of "news" and of "news.*", and a durable "billing" of
// "orders".
var accessTable = map[string]accessRow{
	"pubsub.v1.PubSub.Publish": {
		request: `{"channel": "news"}`, grants: `publish: [news]`, without: isRefused, with: `"receivers":1`,
	},
	"pubsub.v1.PubSub.PublishStream": {
		request: `{"messages": [{"channel": "news"}]}`, grants: `publish: [news]`, without: `REASON_DENIED`, with: `^{"receivers":\[1\]}$`,
	},
	"pubsub.v1.PubSub.Subscribe": {
		request: `{"subscribe": {"channels": ["news"]}}`, grants: `subscribe: [news]`, without: `"rejected".*REASON_DENIED`, with: `"count":1`,
	},
	"pubsub.v1.PubSub.ListChannels": {
		request: `{}`, grants: `subscribe: [news]`, without: isEmpty, with: `\["news"\]`,
	},
	"pubsub.v1.PubSub.CountSubscribers": {
		request: `{"channels": ["news"]}`, grants: `subscribe: [news]`, without: `"subscribers":0`, with: `"subscribers":1`,
	},
	"pubsub.v1.PubSub.CountPatterns": {
		request: `{}`, grants: `subscribe: ["news.*"]`, without: `"patterns":0`, with: `"patterns":1`,
	},
	"pubsub.v1.Durables.Consume": {
		request: `{"attach": {"durable": {"name": "billing"}}}`, grants: `consume: [billing], subscribe: [orders]`, without: isRefused, with: `"attached"`,
	},
	"pubsub.v1.Durables.PutDurable": {
		request: `{"durable": {"name": "new", "channels": ["orders"]}}`, grants: `manage: [new], subscribe: [orders]`, without: isRefused, with: `"new"`,
	},
	"pubsub.v1.Durables.ListDurables": {
		request: `{}`, grants: `consume: [billing], subscribe: [orders]`, without: isEmpty, with: `"billing"`,
	},
	"pubsub.v1.Durables.DeleteDurable": {
		request: `{"name": "billing"}`, grants: `manage: [billing], subscribe: [orders]`, without: isRefused, with: isEmpty,
	},
	"pubsub.v1.Admin.ListSubscribers": {
		request: `{}`, grants: `admin: true`, without: isRefused, with: `"user":"root"`,
	},

	"grpc.health.v1.Health.Check": healthRow,
	"grpc.health.v1.Health.List":  healthRow,
	"grpc.health.v1.Health.Watch": healthRow,

	"grpc.reflection.v1.ServerReflection.ServerReflectionInfo":      reflectionRow,
	"grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo": reflectionRow,
}

var (
	healthRow     = accessRow{request: `{}`, without: `"SERVING"`, with: `"SERVING"`, public: true}
	reflectionRow = accessRow{request: `{"listServices": ""}`, without: `pubsub.v1.PubSub`, with: `pubsub.v1.PubSub`}
)

func descriptorOf(name string) protoreflect.Descriptor {
	return must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name)))
}

// firstAnswer calls any RPC, and returns its first response as JSON with no spaces,
// or else its status code.
func firstAnswer(ctx context.Context, conn *grpc.ClientConn, name, requestJSON string) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	method := descriptorOf(name).(protoreflect.MethodDescriptor)
	request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	if err := protojson.Unmarshal([]byte(requestJSON), request); err != nil {
		return err.Error()
	}
	stream := must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: method.IsStreamingClient(), ServerStreams: method.IsStreamingServer()},
		"/"+string(method.Parent().FullName())+"/"+string(method.Name())))
	_ = stream.SendMsg(request) // RecvMsg tells why it failed
	if err := stream.RecvMsg(response); err != nil {
		return status.Code(err).String()
	}
	return strings.ReplaceAll(string(must(protojson.Marshal(response))), " ", "")
}

func TestEveryRPCThatIsServedHasARowInTheAccessTable(t *testing.T) {
	k := newKeeper(t)
	stream := must(grpc_reflection_v1.NewServerReflectionClient(k.conn).ServerReflectionInfo(k.ctx))
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
	var served []string
	for _, service := range must(stream.Recv()).GetListServicesResponse().GetService() {
		methods := descriptorOf(service.GetName()).(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			served = append(served, string(methods.Get(i).FullName()))
		}
	}
	slices.Sort(served)
	if rows := slices.Sorted(maps.Keys(accessTable)); !slices.Equal(served, rows) {
		t.Errorf("the server has\n%q\nand the table\n%q", served, rows)
	}
}

func TestEveryRPCAnswersEachCallerByTheirRights(t *testing.T) {
	t.Parallel()
	for name, row := range accessTable {
		t.Run(name, func(t *testing.T) {
			k := newKeeper(t, grants{
				"stranger": `publish: [other], subscribe: [other], group: [other], consume: [other], manage: [other]`,
				"holder":   row.grants,
			}.apply)
			k.as("root").listen("news").send(psubscribe("news.*")).expect("psubscribe news.* 2")
			k.as("root").put(onOrders("billing"))
			unknown := `^Unauthenticated$`
			if row.public {
				unknown = row.with
			}
			for _, caller := range []struct {
				who  string
				ctx  context.Context
				want string
			}{
				{"no token", k.ctx, unknown},
				{"a wrong token", k.as("nobody").ctx, unknown},
				{"a token with no scheme", authorized(k.ctx, tokenOf("root")), unknown},
				{"a user without the right", k.as("stranger").ctx, row.without},
				{"a user with the right", k.as("holder").ctx, row.with},
			} {
				if got := firstAnswer(caller.ctx, k.conn, name, row.request); !regexp.MustCompile(caller.want).MatchString(got) {
					t.Errorf("%s got %s, want %s", caller.who, got, caller.want)
				}
			}
		})
	}
}

func TestNoRightImpliesAnother(t *testing.T) {
	k := newKeeper(t, grants{"admin": `admin: true`, "writer": `publish: ["*"]`, "reader": `subscribe: ["*"]`}.apply)
	for _, user := range []string{"admin", "reader"} {
		k.as(user).call("Publish", message("news", "")).isDenied(user, "news")
	}
	for _, user := range []string{"admin", "writer"} {
		k.as(user).open().send(subscribe("news")).expectDenial("news")
	}
	for _, user := range []string{"writer", "reader"} {
		k.as(user).invoke(pubsubv1.Admin_ListSubscribers_FullMethodName, &pubsubv1.ListSubscribersRequest{}).isDenied("admin")
	}
}

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/child"
)

// natsCluster has its publisher on the first server, and its subscribers on the second.
func natsCluster(servers int, jetStream bool) server {
	return server{natsProgram.name, func(t *trial) (endpoints, error) {
		addresses, err := startNATS(t, servers, jetStream)
		if err != nil {
			return endpoints{}, err
		}
		return endpoints{addresses[0], addresses[1]}, nil
	}}
}

// pubsubCluster spreads nodes over NATS servers, and copies their addresses to listed.
func pubsubCluster(nodes, natsServers int, listed []string) server {
	return server{pubsubProgram.name, func(t *trial) (endpoints, error) {
		engines, err := startNATS(t, natsServers, true)
		if err != nil {
			return endpoints{}, err
		}
		addresses := make([]string, nodes)
		for i := range addresses {
			node, err := durableServer("--nats", engines[i%natsServers]).start(t)
			if err != nil {
				return endpoints{}, err
			}
			addresses[i] = node.publishAddress
		}
		copy(listed, addresses)
		return endpoints{addresses[0], addresses[1]}, nil
	}}
}

// startNATS starts servers that are routed to each other, and returns their addresses.
func startNATS(t *trial, servers int, jetStream bool) (addresses []string, err error) {
	routes, err := child.FreeAddresses(servers)
	if err != nil {
		return nil, err
	}
	for i, address := range routes {
		routes[i] = "nats://" + address
	}
	for i, route := range routes {
		name := fmt.Sprint("nats", i)
		arguments := []string{"--name", name}
		if servers > 1 {
			arguments = append(arguments, "--cluster_name", "bench", "--cluster", route, "--routes", strings.Join(routes, ","))
		}
		if jetStream {
			config := strings.Replace(jetStreamConfig, `"."`, `"`+name+`"`, 1)
			if err := os.WriteFile(filepath.Join(t.directory, name+".conf"), []byte(config), 0o600); err != nil {
				return nil, err
			}
			arguments = append(arguments, "--config", name+".conf")
		}
		started, err := natsServer(arguments...).start(t)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, started.publishAddress)
	}
	return addresses, nil
}

// routedDriver is natsDriver for subscribers on another server than the publisher.
type routedDriver struct{ natsDriver }

// subscribe ends with a request across the route, since Flush is no barrier there.
func (d routedDriver) subscribe(t *trial, subscribers []subscriber) error {
	if err := d.natsDriver.subscribe(t, subscribers); err != nil {
		return err
	}
	far, err := d.connect(t, t.subscribeAddress)
	if err != nil {
		return err
	}
	if _, err := far.Subscribe("routed", func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
		return err
	}
	near, err := d.connect(t, t.publishAddress)
	if err != nil {
		return err
	}
	return t.poll("a route", func() bool {
		_, err := near.Request("routed", nil, time.Second)
		return err == nil
	})
}

// replicatedDriver is jetStreamDriver with three copies of the stream.
type replicatedDriver struct{ jetStreamDriver }

func (d replicatedDriver) create(t *trial, queue string) error {
	js, err := d.open(t, t.subscribeAddress)
	if err != nil {
		return err
	}
	return t.poll("JetStream's leaders", func() bool {
		ctx, cancel := context.WithTimeout(t.ctx, time.Second)
		defer cancel()
		stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: storedChannel, AllowAtomicPublish: true, Replicas: 3})
		if err == nil {
			_, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: queue, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1})
		}
		return err == nil
	})
}

// scatteringDriver deals subscribers out among all nodes but the publisher's.
type scatteringDriver struct {
	pubsubDriver
	addresses []string // filled in as each trial starts
}

func (d scatteringDriver) subscribe(t *trial, subscribers []subscriber) error {
	others := d.addresses[1:]
	for i := range subscribers {
		t.subscribeAddress = others[i%len(others)]
		if err := d.pubsubDriver.subscribe(t, subscribers[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

package soak

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// A gate holds up those who pass it, for as long as it is shut.
type gate struct{ mu sync.RWMutex }

func (g *gate) shut() (open func()) {
	g.mu.Lock()
	return g.mu.Unlock
}

func (g *gate) pass() {
	g.mu.RLock()
	defer g.mu.RUnlock()
}

// A proxy carries one connection. Unless it is told to do harm, the client gets every
// byte that the server sent before it closed, which a check of end reasons needs: a
// proxy that closes both ways on the first error would lose some by itself.
type proxy struct {
	client     net.Conn // for the client to use
	near, far  net.Conn
	stalled    *gate
	blackholed atomic.Bool
	relays     sync.WaitGroup
}

func dialProxy(ctx context.Context, address string, stalled *gate) (*proxy, error) {
	far, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	p := &proxy{far: far, stalled: stalled}
	p.client, p.near = net.Pipe()
	p.relays.Go(func() { p.relay(p.far, p.near) })
	p.relays.Go(func() { p.relay(p.near, p.far) })
	return p, nil
}

// relay copies until from ends, and then closes to. It discards what it cannot write.
func (p *proxy) relay(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if p.stalled.pass(); p.blackholed.Load() {
			n = 0
		}
		if n > 0 {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			break
		}
	}
	if !p.blackholed.Load() {
		_ = to.Close()
	}
}

// cut closes both sides at once.
func (p *proxy) cut() {
	_ = p.near.Close()
	_ = p.far.Close()
}

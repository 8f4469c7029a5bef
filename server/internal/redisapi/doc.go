// Package redisapi serves the broker over Redis's protocol, RESP2 and RESP3.
//
// # Input
//
// One goroutine reads a connection and obeys its commands. The PUBLISHes of one
// read become one batch, which points into the read buffer. The broker may answer
// a batch later, from another goroutine, so the reader drains its pipeline before
// it touches the replies again.
//
// # Output
//
// A plain connection starts out writing its own replies. It gets a mailbox, and a
// goroutine that sends it, when it first subscribes or when its socket is full; one
// under TLS, as soon as it has authenticated. From then on every reply goes that
// way. So the reader never waits for the client to read, and the broker's limits on
// buffers hold for replies too.
package redisapi

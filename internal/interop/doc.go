// Package interop tests the built server with programs from outside this module:
// the examples in four languages, grpc-health-probe, nginx, and the commands that
// the documentation shows. The tests are behind the build tag "interop", and
// `make interop` prepares and runs them.
package interop

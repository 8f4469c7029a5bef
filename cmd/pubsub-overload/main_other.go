//go:build !linux

package main

import "log"

func main() { log.Fatal("pubsub-overload needs Linux") }

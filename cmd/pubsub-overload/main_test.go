//go:build linux

package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAServerThatPassesACapIsKilledAndTheRunFails(t *testing.T) {
	server := filepath.Join(t.TempDir(), "pubsub")
	if output, err := exec.Command("go", "build", "-o", server, "../pubsub").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for want, o := range map[string]options{
		"cap of 1 MiB": {MaxMemory: 1, MaxTime: time.Minute},
		"cap of 200ms": {MaxMemory: 4096, MaxTime: 200 * time.Millisecond},
	} {
		o.Server, o.Scenarios, o.Scale = server, []string{"silent"}, 0.1
		var table strings.Builder
		if err := run(t.Context(), &o, &table); err == nil || !strings.Contains(table.String(), want) {
			t.Errorf("got %v and this, with no %q:\n%s", err, want, &table)
		}
	}
}

func TestAFigurePastItsBoundIsAMiss(t *testing.T) {
	var table strings.Builder
	r := &report{out: &table}
	atMost(r, "at", 2, 2)
	atLeast(r, "at", 2, 2)
	grew(r, "linear", size(10*mib), 100*mib, leastMemory, memoryGrowth)
	if r.misses != 0 {
		t.Errorf("misses in:\n%s", &table)
	}
	atMost(r, "over", 3, 2)
	atLeast(r, "under", 1, 2)
	grew(r, "quadratic", size(10*mib), 1000*mib, leastMemory, memoryGrowth)
	if r.misses != 3 || strings.Count(table.String(), "MISS") != 3 {
		t.Errorf("%d misses in:\n%s", r.misses, &table)
	}
}

package main

import (
	"encoding/xml"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// scripted is a benchmark whose systems give these samples in turn, and fail on nil.
func scripted(order *[]string, script map[string][]sample) benchmark {
	return benchmark{
		name: "a <workload>",
		systems: []system{
			{noServer("ours"), stubDriver{}, subject},
			{noServer("fast"), stubDriver{}, peer},
			{noServer("lean"), stubDriver{}, peer},
		},
		compared: []*metric{rate, serverCPU},
		measure: func(t *trial) (sample, error) {
			name := t.server.name
			*order = append(*order, name)
			next := script[name][0]
			script[name] = script[name][1:]
			if next == nil {
				return nil, errors.New("planted failure")
			}
			return next, nil
		},
	}
}

func TestRatiosCompareMediansWithTheBestPeerOfEachMetric(t *testing.T) {
	var order []string
	fast, lean := sample{rate: 200, serverCPU: 90}, sample{rate: 100, serverCPU: 40}
	b := scripted(&order, map[string][]sample{
		"ours": {{rate: 9000, serverCPU: 1}, {rate: 500, serverCPU: 10}, {rate: 600, serverCPU: 11}},
		"fast": {fast, fast, fast},
		"lean": {lean, lean, lean},
	})
	r, err := newHarness(&options{Rounds: 3}, io.Discard, io.Discard).measure(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := strings.Join(order, " "), "ours fast lean fast lean ours lean ours fast"; got != want {
		t.Errorf("ran %s, want %s", got, want)
	}
	report := strings.Join(strings.Fields(tables([]result{r})), " ")
	if want := "| 600 | fast 200 | **3.00x** | 10.0 ns | lean 40.0 ns | **4.00x** |"; !strings.Contains(report, want) {
		t.Errorf("the report lacks %q:\n%s", want, report)
	}
	var drawn struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart([]result{r})), &drawn); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(drawn.Texts, b.name) || !slices.Contains(drawn.Texts, "3.00x per second") {
		t.Errorf("the chart says %q", drawn.Texts)
	}
}

func TestAFailedPeerLeavesNoRatio(t *testing.T) {
	one := sample{rate: 1, serverCPU: 1}
	h := newHarness(&options{Rounds: 2}, io.Discard, io.Discard)
	r, err := h.measure(t.Context(), scripted(new([]string), map[string][]sample{
		"ours": {one, one}, "fast": {one, nil}, "lean": {one, one},
	}))
	if err != nil {
		t.Fatal(err)
	}
	if ratio := r.ratio(r.entries[0], rate); !math.IsNaN(ratio) || len(h.failures) != 1 {
		t.Errorf("got ratio %v and failures %v", ratio, h.failures)
	}
}

func TestEverySubscriberOfADrawnShapeGetsMessages(t *testing.T) {
	for seed := range uint64(100) {
		w := drawShape(rand.New(rand.NewPCG(seed, 1)))
		p := w.plan(seed)
		if len(slices.Concat(p.positions...)) != len(p.route)*w.audience ||
			slices.ContainsFunc(p.names, func(names []string) bool { return len(names) == 0 }) {
			t.Errorf("seed %d: the plan for %s misses a subscriber", seed, w.describe())
		}
	}
}

func TestOnlyRedis8PassesAsRedis(t *testing.T) {
	needLinux(t)
	for version, accepted := range map[string]bool{
		"Redis server v=8.8.0 sha=0":  true,
		"Redis server v=10.0.1 sha=0": true,
		"Redis server v=7.0.15 sha=0": false,
		"Valkey server v=9.1.0 sha=0": false,
	} {
		path := filepath.Join(t.TempDir(), "redis-server")
		if err := os.WriteFile(path, []byte("#!/bin/sh\necho "+version), 0o755); err != nil {
			t.Fatal(err)
		}
		_, err := newHarness(&options{Redis: path}, io.Discard, io.Discard).find(t.Context(), redisProgram)
		if (err == nil) != accepted || err != nil && !strings.Contains(err.Error(), redisProgram.install) {
			t.Errorf("%s: got error %v", version, err)
		}
	}
}

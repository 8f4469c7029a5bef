package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A program is an executable that the benchmark needs.
type program struct {
	name        string
	flag        func(*options) string // the path that the user gave, if any
	places      []string              // tried in order; a bare name is looked up in PATH
	versionFlag string
	accept      func(version string) error // optional
	install     string
}

var (
	pubsubProgram = &program{
		name:        "pubsub",
		flag:        func(o *options) string { return o.Server },
		places:      []string{"bin/pubsub", "pubsub"},
		versionFlag: "version",
		install:     "make build",
	}
	redisProgram = &program{
		name:        "Redis",
		flag:        func(o *options) string { return o.Redis },
		places:      []string{".tools/redis/bin/redis-server", ".tools/redis-server", "redis-server"},
		versionFlag: "--version",
		accept:      isRedis8,
		install:     "micromamba create -y -p ./.tools/redis -c conda-forge 'redis-server>=8'",
	}
	valkeyProgram = &program{
		name:        "Valkey",
		flag:        func(o *options) string { return o.Valkey },
		places:      []string{".tools/valkey/bin/valkey-server", ".tools/valkey-server", "valkey-server"},
		versionFlag: "--version",
		install:     "micromamba create -y -p ./.tools/valkey -c conda-forge valkey-server",
	}
	natsProgram = &program{
		name:        "NATS",
		flag:        func(o *options) string { return o.NATS },
		places:      []string{".tools/nats-server", "nats-server"},
		versionFlag: "--version",
		install:     "GOBIN=$PWD/.tools go install github.com/nats-io/nats-server/v2@v2.15.3",
	}
)

var (
	errNotInstalled = errors.New("is not installed")
	redisVersion    = regexp.MustCompile(`^Redis server v=(\d+)\.`)
	versionNumber   = regexp.MustCompile(`\bv=?\d+\.\d+\.\d+\S*`)
)

// isRedis8 refuses an old Redis, and the redis-server that Valkey installs.
func isRedis8(version string) error {
	if match := redisVersion.FindStringSubmatch(version); match != nil {
		if major, _ := strconv.Atoi(match[1]); major >= 8 {
			return nil
		}
	}
	return fmt.Errorf("not Redis 8 or later, but %q", version)
}

// An installation is where a program was found.
type installation struct{ path, version string }

// find returns the absolute path of a program, or says how to install it.
func (h *harness) find(ctx context.Context, p *program) (string, error) {
	if found, ok := h.programs[p]; ok {
		return found.path, nil
	}
	places := p.places
	if p.flag != nil && p.flag(h.options) != "" {
		places = []string{p.flag(h.options)}
	}
	var tried strings.Builder
	for _, place := range places {
		found, err := p.inspect(ctx, place)
		if err == nil {
			h.programs[p] = found
			return found.path, nil
		}
		fmt.Fprintf(&tried, "  %s: %v\n", place, err)
	}
	return "", fmt.Errorf("%s %w:\n%sLeave it out with --systems, or install it:\n  %s",
		p.name, errNotInstalled, &tried, p.install)
}

func (p *program) inspect(ctx context.Context, place string) (installation, error) {
	path, err := exec.LookPath(place)
	if err != nil {
		return installation{}, errors.New("no such executable")
	}
	if path, err = filepath.Abs(path); err != nil {
		return installation{}, err
	}
	output, err := exec.CommandContext(ctx, path, p.versionFlag).Output()
	if err != nil {
		return installation{}, fmt.Errorf("asking for its version: %w", err)
	}
	version := strings.TrimSpace(string(output))
	if p.accept != nil {
		if err := p.accept(version); err != nil {
			return installation{}, err
		}
	}
	return installation{path, strings.TrimLeft(versionNumber.FindString(version), "v=")}, nil
}

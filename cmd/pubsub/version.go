package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by release builds, with -ldflags "-X main.version=v1.2.3".
var version string

type versionCommand struct{}

func (versionCommand) Run() error {
	return printRow(fmt.Sprintf("pubsub %s %s %s/%s", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH))
}

// buildVersion falls back on what Go recorded: the version given to go install,
// or a checkout's tag or commit, with "+dirty" for uncommitted changes.
func buildVersion() string {
	recorded := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(version, recorded, "(devel)")
}

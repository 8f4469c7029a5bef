package console

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"sync"
	"time"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// These handlers stand in for net/http/pprof, which on import publishes profiles on
// http.DefaultServeMux: with no guard, in every program that embeds the server.

const (
	defaultRecordingSeconds = 30
	maxRecordingSeconds     = 300
)

// A recorder starts a profile that costs something while it runs. When stop
// returns, the profile has been written.
type recorder func(w io.Writer, debug int) (stop func(), err error)

var recorders = map[string]recorder{
	"profile": func(w io.Writer, _ int) (func(), error) { return pprof.StopCPUProfile, pprof.StartCPUProfile(w) },
	"trace":   func(w io.Writer, _ int) (func(), error) { return trace.Stop, trace.Start(w) },
	"mutex":   sampler("mutex", func(rate int) { runtime.SetMutexProfileFraction(rate) }),
	"block":   sampler("block", runtime.SetBlockProfileRate),
}

// sampler records a profile that the runtime leaves empty until it is given a rate.
func sampler(name string, setRate func(int)) recorder {
	var running sync.Mutex
	return func(w io.Writer, debug int) (func(), error) {
		if !running.TryLock() {
			return nil, fmt.Errorf("a %s profile is already being recorded", name)
		}
		setRate(1)
		return func() {
			defer running.Unlock()
			setRate(0)
			_ = pprof.Lookup(name).WriteTo(w, debug) // fails only if the client has gone
		}, nil
	}
}

func listProfiles(w http.ResponseWriter, _ *http.Request, _ broker.Admin) {
	fmt.Fprint(w, "Profiles, at /debug/pprof/NAME. Add ?debug=1 for text.\n\n")
	for _, profile := range pprof.Profiles() {
		if recorders[profile.Name()] == nil {
			fmt.Fprintln(w, profile.Name())
		}
	}
	fmt.Fprintf(w, "\nRecorded for ?seconds=%d:\n\nprofile (CPU)\nmutex\nblock\ntrace\n", defaultRecordingSeconds)
}

func serveProfile(w http.ResponseWriter, r *http.Request, _ broker.Admin) {
	name := r.PathValue("name")
	debug, err := strconv.Atoi(cmp.Or(r.FormValue("debug"), "0"))
	switch {
	case err != nil:
		http.Error(w, "debug must be 0, 1 or 2", http.StatusBadRequest)
	case recorders[name] != nil:
		record(w, r, recorders[name], debug)
	case pprof.Lookup(name) == nil:
		http.Error(w, "there is no such profile; /debug/pprof/ lists them", http.StatusNotFound)
	case r.FormValue("seconds") != "":
		http.Error(w, "this profile is a snapshot and takes no seconds; compare two with pprof -base", http.StatusBadRequest)
	default:
		_ = pprof.Lookup(name).WriteTo(w, debug) // fails only if the client has gone
	}
}

func record(w http.ResponseWriter, r *http.Request, start recorder, debug int) {
	seconds, err := strconv.ParseFloat(cmp.Or(r.FormValue("seconds"), strconv.Itoa(defaultRecordingSeconds)), 64)
	if inRange := seconds > 0 && seconds <= maxRecordingSeconds; err != nil || !inRange {
		http.Error(w, fmt.Sprintf("seconds must be above 0 and at most %d", maxRecordingSeconds), http.StatusBadRequest)
		return
	}
	length := time.Duration(seconds * float64(time.Second))
	// This fails only on a closed connection, which ends the request's context too.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + writeTimeout))
	stop, err := start(w, debug)
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer stop()
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
}

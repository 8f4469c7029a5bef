package console_test

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// Profiles belong to the whole process, so these tests do not run in parallel.

func TestEveryListedProfileCanBeTaken(t *testing.T) {
	s := newSite(t)
	mentions(t, s.expect(http.StatusOK, "/debug/pprof/").body, "heap", "goroutine", "profile", "mutex", "block", "trace")
	const gzip = "\x1f\x8b"
	for path, start := range map[string]string{
		"heap": gzip, "goroutine?debug=1": "goroutine profile", "trace?seconds=0.01": "go 1.",
		"profile?seconds=0.01": gzip, "mutex?seconds=0.01": gzip, "block?seconds=0.01": gzip,
	} {
		if got := s.expect(http.StatusOK, "/debug/pprof/"+path).body; !strings.HasPrefix(got, start) {
			t.Errorf("%s starts with %.20q, want %q", path, got, start)
		}
	}
	s.expect(http.StatusNotFound, "/debug/pprof/absent")
	for _, path := range []string{"profile?seconds=0", "mutex?seconds=301", "block?seconds=NaN", "heap?seconds=1", "heap?debug=x"} {
		s.expect(http.StatusBadRequest, "/debug/pprof/"+path)
	}
}

func contend(mu *sync.Mutex, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		default:
		}
		mu.Lock()
		runtime.Gosched()
		mu.Unlock()
	}
}

func TestContentionIsSampledOnlyWhileAProfileIsTaken(t *testing.T) {
	s := newSite(t)
	var mu sync.Mutex
	var contenders sync.WaitGroup
	done := make(chan struct{})
	defer contenders.Wait()
	defer close(done)
	for range 4 {
		contenders.Go(func() { contend(&mu, done) })
	}
	s.await("/debug/pprof/mutex?seconds=0.05&debug=1", "console_test.contend")
	s.await("/debug/pprof/block?seconds=0.05&debug=1", "console_test.contend")
	if rate := runtime.SetMutexProfileFraction(-1); rate != 0 {
		t.Errorf("mutexes are still sampled, at 1 in %d", rate)
	}
}

func TestShutdownEndsAProfileUnderWay(t *testing.T) {
	s := newSite(t)
	var taking sync.WaitGroup
	defer taking.Wait()
	taking.Go(func() { s.expect(http.StatusOK, "/debug/pprof/mutex?seconds=300") })
	for runtime.SetMutexProfileFraction(-1) == 0 && s.ctx.Err() == nil {
		runtime.Gosched()
	}
	mentions(t, s.expect(http.StatusConflict, "/debug/pprof/mutex").body, "already")
	if err := s.Shutdown(s.ctx); err != nil {
		t.Error(err)
	}
}

func TestAnEmbeddingProgramsDefaultMuxGetsNoProfiles(t *testing.T) {
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/heap", nil)); pattern != "" {
		t.Errorf("the default mux serves %s", pattern)
	}
}

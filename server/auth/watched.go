package auth

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
)

// watched is a value that is parsed from small files and follows them. It reads
// them at each use, which no way of replacing a file can fool.
type watched[T any] struct {
	what   string
	paths  []string
	parse  func(files [][]byte) (T, error)
	logger *slog.Logger

	mu      sync.Mutex
	value   T
	source  [][]byte // what value was parsed from
	failure string   // the last one logged, so that each is logged once
}

func watch[T any](what string, parse func([][]byte) (T, error), logger *slog.Logger, paths ...string) (*watched[T], error) {
	if logger == nil {
		logger = slog.Default()
	}
	w := &watched[T]{what: what, paths: paths, parse: parse, logger: logger}
	if _, err := w.refresh(); err != nil {
		return nil, fmt.Errorf("load %s from %s: %w", what, strings.Join(paths, " and "), err)
	}
	return w, nil
}

// current returns the value of the files, or their last good one.
func (w *watched[T]) current() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed, err := w.refresh()
	if err == nil {
		w.failure = ""
	} else if err.Error() != w.failure {
		w.failure = err.Error()
		w.logger.Warn("kept the old "+w.what, "files", w.paths, "error", err)
	}
	if changed {
		w.logger.Info("reloaded the "+w.what, "files", w.paths)
	}
	return w.value
}

func (w *watched[T]) refresh() (changed bool, err error) {
	files := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if files[i], err = os.ReadFile(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(files, w.source, bytes.Equal) {
		return false, nil
	}
	value, err := w.parse(files)
	if err != nil {
		return false, err
	}
	w.value, w.source = value, files
	return true, nil
}

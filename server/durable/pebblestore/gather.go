package pebblestore

import (
	"bufio"
	"errors"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// gatherBytes is the size of a write to a log or a blob file.
const gatherBytes = 1 << 20

// A gatheringFS joins Pebble's writes of messages, which are of 32 KiB at most, into
// large aligned ones. The kernel takes those for much less (BenchmarkPipelinedAppend).
type gatheringFS struct{ vfs.FS }

func (g gatheringFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := g.FS.Create(name, category)
	return gather(name, file, err)
}

func (g gatheringFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := g.FS.ReuseForWrite(old, name, category)
	return gather(name, file, err)
}

func (g gatheringFS) Unwrap() vfs.FS { return g.FS }

var gatherers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}

func gather(name string, file vfs.File, err error) (vfs.File, error) {
	if err != nil || !strings.HasSuffix(name, ".log") && !strings.HasSuffix(name, ".blob") {
		return file, err
	}
	buffer := gatherers.Get().(*bufio.Writer)
	buffer.Reset(file)
	return &gatheringFile{file, buffer}, nil
}

// A gatheringFile is written from start to end, and not read until it is closed.
type gatheringFile struct {
	vfs.File
	buffer *bufio.Writer // keeps its first error; nil once closed
}

// Write leaves an error for the next sync to report. Pebble panics at a batch that
// follows a failed write to its log, and a committer may be about to give it one.
func (f *gatheringFile) Write(p []byte) (int, error) {
	_, _ = f.buffer.Write(p)
	return len(p), nil
}

func (f *gatheringFile) Sync() error {
	if err := f.buffer.Flush(); err != nil {
		return err
	}
	return f.File.Sync()
}

func (f *gatheringFile) SyncData() error {
	if err := f.buffer.Flush(); err != nil {
		return err
	}
	return f.File.SyncData()
}

// SyncTo is only a hint to start writing back, so it leaves the buffer to fill.
func (f *gatheringFile) SyncTo(length int64) (fullSync bool, err error) {
	_, err = f.File.SyncTo(length)
	return false, err
}

func (f *gatheringFile) Close() (err error) {
	if f.buffer != nil {
		err = f.buffer.Flush()
		f.buffer.Reset(nil)
		gatherers.Put(f.buffer)
		f.buffer = nil
	}
	return errors.Join(err, f.File.Close())
}

package pebblestore

import (
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// MinFreeBytes is the free disk space below which publishes are refused.
// Pebble cannot survive a full disk, and needs room to flush and compact while
// consumers drain the queues.
const MinFreeBytes = 256 << 20

// measureEvery is how long a measure of plentiful free space is trusted.
const measureEvery = 100 * time.Millisecond

// disk is what the store knows of its free space.
type disk struct {
	room     int64 // above MinFreeBytes, less what has been reserved since it was measured
	measured time.Duration
	warned   bool
	refusing bool
}

// reserve takes the room to store that many bytes, if there is enough.
func (d *disk) reserve(bytes int64) bool {
	bytes *= 2 // once in the log and once in a table
	if bytes > d.room {
		return false
	}
	d.room -= bytes
	return true
}

// measureDisk makes sure that no reservation fails on an old measure.
func (s *Store) measureDisk() {
	d, now := &s.disk, s.now()
	if d.room > 2*MaxCopyBytes && now-d.measured < measureEvery {
		return
	}
	d.measured = now
	usage, err := s.folder.fs.GetDiskUsage(s.folder.path)
	if err != nil {
		// Files in memory have no limit. A disk that fails this will fail the write too, and say why.
		if d.room = math.MaxInt64; !errors.Is(err, vfs.ErrUnsupported) && !d.warned {
			d.warned = true
			s.options.Logger.Warn("cannot measure free disk space", "folder", s.folder.path, "error", err)
		}
		return
	}
	d.room = int64(usage.AvailBytes) - MinFreeBytes

	log := func(message string) {
		s.options.Logger.Warn(message, "folder", s.folder.path, "free_bytes", usage.AvailBytes, "min_free_bytes", MinFreeBytes)
	}
	switch usable := int64(usage.TotalBytes) - MinFreeBytes; {
	case d.room <= 0 && !d.refusing:
		d.refusing = true
		log("disk is nearly full: publishes to durables are refused")
	case d.room <= usable/5 && !d.warned:
		d.warned = true
		log("disk is over 80% full")
	case d.room > usable/4:
		d.warned, d.refusing = false, false
	}
}

package pebblestore

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// FormatVersion is the version of the format that this package writes, and the
// newest that it reads.
const FormatVersion = 2

// memtableBytes is just past the largest block that glibc's malloc keeps for reuse
// by one thread. Below it, resident memory grows by a memtable for each thread.
const memtableBytes = 33 << 20

// ErrNewerFormat reports a store that a later release wrote.
var ErrNewerFormat = errors.New("written by a newer release")

func openDatabase(f *folder, logger *slog.Logger) (*pebble.DB, error) {
	options := &pebble.Options{
		FS:                          gatheringFS{f.fs},
		BytesPerSync:                4 * gatherBytes,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		Logger:                      databaseLogger{logger},
		CacheSize:                   3*memtableBytes + 12<<20, // from which Pebble takes the memtables
		MemTableSize:                memtableBytes,
		MemTableStopWritesThreshold: 2,
		L0StopWritesThreshold:       64,
		EventListener: &pebble.EventListener{
			// The default ends the process. One bad file should fail only the reads that need it.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				logger.Error("a file of the durable store is damaged", "file", info.Path, "error", info.Details)
			},
		},
	}
	options.TargetFileSizes[0] = 2 * memtableBytes // one file for each flush
	// Chunks are compressed already, before they reach the log.
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Chunks go to blob files, and compactions move only their keys. Queues grow
	// in the middle of the key space, so each would otherwise be rewritten often.
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           512,
			MaxBlobReferenceDepth: 1000,
			RewriteMinimumAge:     10 * time.Second,
			TargetGarbageRatio:    0.3,
		}
	}
	db, err := pebble.Open(f.databasePath(), options)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// checkVersion refuses a database that it cannot read, and stamps a new or older one.
func checkVersion(db *pebble.DB) error {
	switch version, err := readVersion(db); {
	case err != nil || version == FormatVersion:
		return err
	case version > FormatVersion:
		return fmt.Errorf("%w: it has format version %d, and this release reads up to version %d",
			ErrNewerFormat, version, FormatVersion)
	}
	return db.Set([]byte(versionKey), []byte(strconv.Itoa(FormatVersion)), pebble.Sync)
}

// readVersion returns zero for a new database.
func readVersion(db *pebble.DB) (int, error) {
	value, closer, err := db.Get([]byte(versionKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer closer.Close()
	version, err := strconv.Atoi(string(value))
	if err != nil {
		return 0, fmt.Errorf("format version %.20q: %w", value, errDamaged)
	}
	return version, nil
}

// loadQueues reads every durable's records, and none of its messages. It returns
// the queues sorted by name.
func loadQueues(db *pebble.DB) (queues []*queue, err error) {
	records, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{recordSpace}, UpperBound: []byte{recordSpace + 1}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	var q *queue
	for records.First(); records.Valid(); records.Next() {
		id, kind := splitKey(records.Key())
		if kind == settingsRecord {
			q = newQueue(id)
			queues = append(queues, q)
		}
		value, err := records.ValueAndErr()
		if err != nil {
			return nil, err
		}
		if q == nil || q.id != id || !q.decode(kind, value) {
			return nil, fmt.Errorf("record %x: %w", records.Key(), errDamaged)
		}
	}
	slices.SortFunc(queues, func(a, b *queue) int { return strings.Compare(a.settings.Name, b.settings.Name) })
	return queues, nil
}

// databaseLogger passes Pebble's log on.
type databaseLogger struct{ logger *slog.Logger }

func (l databaseLogger) Infof(format string, args ...any) {
	l.logger.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l databaseLogger) Errorf(format string, args ...any) {
	l.logger.Error("pebble", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would go on as if a failed write had succeeded.
func (l databaseLogger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	panic(fmt.Sprintf(format, args...))
}

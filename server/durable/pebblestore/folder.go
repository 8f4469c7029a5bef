package pebblestore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrInUse reports a folder that another store has open.
var ErrInUse = errors.New("in use by another server")

// A folder is the data folder. The database has a private folder inside it, so
// that one made by the operator keeps its mode and its other contents.
type folder struct {
	fs   vfs.FS
	path string
	lock io.Closer
}

func (f *folder) databasePath() string {
	return f.fs.PathJoin(f.path, "durables")
}

// claim locks the folder if it exists, and reports whether it holds a database.
func (f *folder) claim() (used bool, err error) {
	if found, err := f.exists(f.path); !found {
		return false, err
	}
	if f.lock == nil {
		f.lock, err = f.fs.Lock(f.fs.PathJoin(f.path, "LOCK"))
		if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
			return false, fmt.Errorf("data folder %s: %w", f.path, err)
		} else if err != nil {
			return false, fmt.Errorf("data folder %s is %w (%w)", f.path, ErrInUse, err)
		}
	}
	return f.exists(f.databasePath())
}

func (f *folder) exists(path string) (bool, error) {
	_, err := f.fs.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("data folder %s: %w", f.path, err)
	}
	return err == nil, nil
}

// create makes and claims the folder.
func (f *folder) create() error {
	if err := f.makeSynced(f.databasePath()); err != nil {
		return fmt.Errorf("data folder %s: %w", f.path, err)
	}
	_, err := f.claim()
	return err
}

// makeSynced makes a private folder and any missing parents, each recorded in
// the one above it, or a power cut could take the synced files inside with it.
func (f *folder) makeSynced(path string) error {
	if _, err := f.fs.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	above := f.fs.PathDir(path)
	if err := f.makeSynced(above); err != nil {
		return err
	}
	if err := f.fs.MkdirAll(path, 0o700); err != nil {
		return err
	}
	parent, err := f.fs.OpenDir(above)
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func (f *folder) release() error {
	lock := f.lock
	if f.lock = nil; lock == nil {
		return nil
	}
	return lock.Close()
}

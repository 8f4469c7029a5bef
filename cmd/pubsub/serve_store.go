package main

import (
	"path/filepath"

	"github.com/adrg/xdg"

	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
)

type storeFlags struct {
	DataDir string `placeholder:"DIR" help:"Folder for durables; pubsub in the XDG state folder by default."`
}

func (f *storeFlags) dir() string {
	if f.DataDir != "" {
		return f.DataDir
	}
	return filepath.Join(xdg.StateHome, "pubsub")
}

func (f *storeFlags) open(options durable.Options) (durable.Store, error) {
	store, err := pebblestore.Open(f.dir(), options)
	if err != nil {
		return nil, err
	}
	options.Logger.Info("keeping durables", "data_dir", f.dir())
	return store, nil
}

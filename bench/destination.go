package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"
)

// A destination is where a recorded arm writes: a plain folder, or a store.
type destination interface {
	// settleTime lets a supervisor finish its last batch before its costs are read.
	settleTime() time.Duration
	footprint(context.Context) (footprint, error)
	// replayWhole returns the output of a replay of the one recording there.
	replayWhole(context.Context) ([]byte, error)
}

// A footprint is the apparent size of what is recorded, in bytes.
type footprint struct {
	logs     float64 // with keyframes, pages and catalogs
	programs float64 // files that a guest mapped or read, which are stored once
}

func (f footprint) total() float64 { return f.logs + f.programs }

func (f footprint) since(before footprint) footprint {
	return footprint{f.logs - before.logs, f.programs - before.programs}
}

func (f *footprint) add(name string, size int64) {
	if strings.Contains("/"+name, "/files/") {
		f.programs += float64(size)
	} else {
		f.logs += float64(size)
	}
}

// addFolder passes over what is missing, as a supervisor may be moving it.
func (f *footprint) addFolder(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				f.add(strings.TrimPrefix(path, root), info.Size())
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func settledFootprint(ctx context.Context, d destination) (footprint, error) {
	time.Sleep(d.settleTime())
	return d.footprint(ctx)
}

// A folder is the destination of "record -o".
type folder struct{ bench *bench }

// A folder is written about once a second.
func (folder) settleTime() time.Duration { return 1500 * time.Millisecond }

func (d folder) footprint(context.Context) (f footprint, err error) {
	err = f.addFolder(d.bench.recording())
	return f, err
}

func (d folder) replayWhole(ctx context.Context) ([]byte, error) {
	b := d.bench
	output, err := b.place(ctx, b.twoCores(), []string{b.reprise, "replay", b.recording()}).Output()
	if err != nil {
		return nil, fmt.Errorf("replay: %w", err)
	}
	return output, nil
}

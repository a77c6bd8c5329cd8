package blob

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"syscall"
)

// batchSize bounds the memory of a listing. A larger folder is read once for each batch of names.
const batchSize = 1 << 15

var errStopped = errors.New("the caller has seen enough")

func (f *folder) List(ctx context.Context, prefix, after string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		err := checkPrefix(prefix)
		if err == nil {
			split := strings.LastIndexByte(prefix, '/') + 1
			err = f.walk(ctx, prefix[:split], prefix[split:], after, yield)
		}
		if err != nil && err != errStopped {
			yield(Entry{}, err)
		}
	}
}

// walk yields the blobs in and below dir whose names there begin with stem.
func (f *folder) walk(ctx context.Context, dir, stem, after string, yield func(Entry, error) bool) error {
	floor, inside := strings.CutPrefix(after, dir)
	if !inside {
		if after > dir {
			return nil
		}
		floor = ""
	}
	wanted := func(name string) bool {
		holdsFloor := strings.HasSuffix(name, "/") && strings.HasPrefix(floor, name)
		return (name > floor || holdsFloor) && strings.HasPrefix(name, stem)
	}
	for name, err := range f.names(ctx, dir, wanted) {
		if err != nil {
			return err
		}
		if strings.HasSuffix(name, "/") {
			err = f.walk(ctx, dir+name, "", after, yield)
		} else {
			err = f.visit(dir+name, yield)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) visit(key string, yield func(Entry, error) bool) error {
	info, err := os.Stat(f.path(key))
	switch {
	case f.absent(err):
		return nil
	case err != nil:
		return f.explain("list", key, err)
	case info.Mode().IsRegular() && !yield(Entry{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil):
		return errStopped
	}
	return nil
}

func (f *folder) Folders(ctx context.Context, prefix string) ([]string, error) {
	if err := checkFolder(prefix); err != nil {
		return nil, err
	}
	var folders []string
	for name, err := range f.names(ctx, prefix, func(name string) bool { return strings.HasSuffix(name, "/") }) {
		if err != nil {
			return nil, err
		}
		folders = append(folders, strings.TrimSuffix(name, "/"))
	}
	slices.Sort(folders)
	return folders, nil
}

// names gives the wanted names in dir in order. A folder's ends with a slash, so it sorts as its keys do.
func (f *folder) names(ctx context.Context, dir string, wanted func(string) bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		last := ""
		for {
			batch, err := leastNames(ctx, f.path(dir), func(name string) bool { return name > last && wanted(name) })
			if err != nil {
				if !f.absent(err) {
					yield("", f.explain("list", dir, err))
				}
				return
			}
			for _, last = range batch {
				if err := ctx.Err(); !yield(last, err) || err != nil {
					return
				}
			}
			if len(batch) < batchSize {
				return
			}
		}
	}
}

// leastNames returns the first batch of the wanted names in a folder.
func leastNames(ctx context.Context, path string, wanted func(string) bool) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	var names []string
	ceiling := "\xff"
	trim := func() {
		slices.Sort(names)
		names = slices.Compact(names) // a file that is replaced meanwhile can come twice
		if len(names) >= batchSize {
			names, ceiling = names[:batchSize], names[batchSize-1]
		}
	}
	for ctx.Err() == nil {
		entries, err := dir.ReadDir(1024)
		if err == io.EOF {
			trim()
			return names, nil
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			name := entry.Name()
			if entry.IsDir() {
				name += "/"
			}
			if name < ceiling && wanted(name) && validElement(entry.Name()) {
				names = append(names, name)
			}
		}
		if len(names) >= 2*batchSize {
			trim()
		}
	}
	return nil, ctx.Err()
}

package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/recording/internal/durable"
)

const (
	// temporaries holds the blobs being written. No key can name it.
	temporaries = ".incoming"
	// A temporary that has not grown for staleAfter belongs to a writer that died.
	staleAfter = time.Hour
)

// A folder keeps each blob in a file. Subfolders come with their first blob and go with their last.
type folder struct {
	root  string
	swept atomic.Int64 // when, in Unix seconds
}

func openFolder(root string) (Backend, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	return &folder{root: root}, nil
}

func (f *folder) path(key string) string { return filepath.Join(f.root, filepath.FromSlash(key)) }

func (f *folder) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := errors.Join(checkKey(key), ctx.Err()); err != nil {
		return err
	}
	f.sweep()
	temporary, err := durable.WriteTemp(f.path(temporaries), "", func(w io.Writer) error {
		return copyExactly(w, content, size)
	})
	if err != nil {
		return f.explain("write", key, err)
	}
	if err := place(temporary, f.path(key)); err != nil {
		os.Remove(temporary)
		f.prune(key)
		return f.explain("write", key, err)
	}
	return nil
}

// place moves a file to its name. A Delete may remove the folder between its making and the move.
func place(temporary, name string) (err error) {
	for range 100 {
		if err = durable.MkdirAll(filepath.Dir(name)); err == nil {
			err = durable.Rename(temporary, name)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// sweep removes stale temporaries, now and then.
func (f *folder) sweep() {
	now, last := time.Now().Unix(), f.swept.Load()
	if now-last < int64(staleAfter/time.Second) || !f.swept.CompareAndSwap(last, now) {
		return
	}
	entries, _ := os.ReadDir(f.path(temporaries))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleAfter {
			os.Remove(filepath.Join(f.path(temporaries), entry.Name()))
		}
	}
}

func (f *folder) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := errors.Join(checkKey(key), ctx.Err()); err != nil {
		return nil, err
	}
	// Opening a named pipe would otherwise wait for a writer.
	file, err := os.OpenFile(f.path(key), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if f.absent(err) {
		return nil, fmt.Errorf("%s is %w %s", key, ErrNotFound, f.root)
	} else if err != nil {
		return nil, f.explain("read", key, err)
	}
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%s is %w %s", key, ErrNotFound, f.root)
	}
	return file, nil
}

func (f *folder) Delete(ctx context.Context, key string) error {
	if err := errors.Join(checkKey(key), ctx.Err()); err != nil {
		return err
	}
	if info, err := os.Lstat(f.path(key)); err == nil && info.IsDir() {
		return nil
	}
	if err := os.Remove(f.path(key)); err != nil && !f.absent(err) {
		return f.explain("delete", key, err)
	}
	f.prune(key)
	f.sweep()
	return nil
}

// prune removes the empty folders above key. The kernel refuses to remove one that has gained a file.
func (f *folder) prune(key string) {
	for dir := path.Dir(key); dir != "."; dir = path.Dir(dir) {
		if err := syscall.Rmdir(f.path(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}

// absent reports whether err says that a name does not exist, in a store that does or could.
func (f *folder) absent(err error) bool {
	if errors.Is(err, fs.ErrNotExist) {
		return true
	}
	if !errors.Is(err, syscall.ENOTDIR) {
		return false
	}
	info, err := os.Stat(f.root)
	return err == nil && info.IsDir()
}

func (f *folder) explain(verb, key string, err error) error {
	remedy := ""
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		remedy = "; free some space, for instance with `reprise gc`"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		remedy = "; run as the folder's owner, or name another folder"
	case errors.Is(err, syscall.ENOTDIR):
		remedy = "; a file stands where a folder belongs"
	}
	return fmt.Errorf("cannot %s %s: %w%s", verb, f.path(key), err, remedy)
}

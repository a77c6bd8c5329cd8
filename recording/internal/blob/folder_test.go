//go:build linux && amd64

package blob

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// tree lists what lies below root, with modes.
func tree(root string) (names []string) {
	must(0, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		names = append(names, fmt.Sprintf("%s %o", must(filepath.Rel(root, name)), must(entry.Info()).Mode().Perm()))
		return err
	}))
	return names
}

func TestFolderLeavesNothingBehind(t *testing.T) {
	root := filepath.Join(t.TempDir(), "store")
	b := must(Open(root))
	put(t, b, "a/kept", "1")
	put(t, b, "a/b/c/deleted", "2")
	must(0, b.Delete(t.Context(), "a/b/c/deleted"))
	full := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(syscall.ENOSPC))
	wantError(t, b.Put(t.Context(), "d/failed", full, 10), "no space left", "reprise gc")
	wantError(t, b.Put(t.Context(), "a/kept/below", strings.NewReader(""), 0), "a file stands where a folder belongs")

	for name, age := range map[string]time.Duration{"stale": 2 * staleAfter, "young": 0} {
		name = filepath.Join(root, temporaries, name)
		must(0, os.WriteFile(name, nil, 0o600))
		must(0, os.Chtimes(name, time.Time{}, time.Now().Add(-age)))
	}
	put(t, must(Open(root)), "a/kept", "3")

	want := []string{". 700", ".incoming 700", ".incoming/young 600", "a 700", "a/kept 600"}
	if got := tree(root); !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestFolderIgnoresStrangers(t *testing.T) {
	root := t.TempDir()
	b := must(Open(root))
	must(0, os.WriteFile(root+"/.DS_Store", nil, 0o600))
	must(0, os.WriteFile(root+"/a copy", nil, 0o600))
	must(0, syscall.Mkfifo(root+"/pipe", 0o600))
	if all := append(keys(t, b, "", ""), keys(t, b, "pipe/", "")...); all != nil {
		t.Errorf("listed %q", all)
	}
	_, err := b.Get(t.Context(), "pipe")
	wantError(t, err, "not in the store")

	_, err = must(Open(root+"/a copy")).Folders(t.Context(), "")
	wantError(t, err, "a file stands where a folder belongs")
}

func TestFoldersComeAndGoBesideWriters(t *testing.T) {
	root := t.TempDir()
	var group sync.WaitGroup
	for i := range 4 {
		b, key := must(Open(root)), fmt.Sprint("a/b/c/", i)
		group.Go(func() {
			for range 100 {
				put(t, b, key, "x")
				if all := keys(t, b, "", ""); !slices.Contains(all, key) {
					t.Errorf("%s is not among %q", key, all)
				}
				must(0, b.Delete(t.Context(), key))
			}
		})
	}
	group.Wait()
	if got := tree(root); len(got) != 2 {
		t.Errorf("left %q", got)
	}
}

// crowd makes a store whose keys are the numbers below n. Links are quicker to make than files.
func crowd(t testing.TB, n int, key func(int) string) Backend {
	root, original := t.TempDir(), ""
	for i := range n {
		name := filepath.Join(root, key(i))
		if i%1000 == 0 {
			must(0, os.MkdirAll(filepath.Dir(name), 0o700))
			must(0, os.WriteFile(name, nil, 0o600))
			original = name
		} else {
			must(0, os.Link(original, name))
		}
	}
	return must(Open(root))
}

func flat(i int) string   { return fmt.Sprintf("%09d", i) }
func spread(i int) string { return fmt.Sprintf("%06d/%09d", i/1000, i) }

func TestFolderLargerThanBatches(t *testing.T) {
	const n = 2*batchSize + 2000
	got := keys(t, crowd(t, n, flat), "", flat(9))
	if len(got) != n-10 {
		t.Fatalf("listed %d; want %d", len(got), n-10)
	}
	for i, key := range got {
		if key != flat(i+10) {
			t.Fatalf("%s stands in the place of %s", key, flat(i+10))
		}
	}
}

func BenchmarkListNewest(b *testing.B) {
	const n = 300_000
	for name, key := range map[string]func(int) string{"flat": flat, "spread": spread} {
		b.Run(name, func(b *testing.B) {
			store := crowd(b, n, key)
			for b.Loop() {
				if got := keys(b, store, "", key(n-3)); len(got) != 2 {
					b.Fatalf("listed %q", got)
				}
			}
		})
	}
}

func TestFolderOnFullDisk(t *testing.T) {
	e2etest.NeedRoot(t)
	root := t.TempDir()
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size=64k,nr_inodes=8"); err != nil {
		e2etest.Lacks(t, "the right to mount")
	}
	defer func() { must(0, syscall.Unmount(root, 0)) }()
	b := must(Open(root))
	put(t, b, "a/kept", "1")
	before := tree(root)
	wantError(t, b.Put(t.Context(), "a/kept", strings.NewReader(strings.Repeat("x", 1<<20)), 1<<20), "no space left", "reprise gc")
	wantError(t, b.Put(t.Context(), "b/c/d/e/f/g/h", strings.NewReader("x"), 1), "no space left")
	if after, kept := tree(root), must(read(t, b, "a/kept")); !slices.Equal(after, before) || kept != "1" {
		t.Errorf("%q became %q, and the blob %.20q", before, after, kept)
	}
}

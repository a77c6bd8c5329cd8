//go:build linux && amd64

package e2e

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

const referencedSize = 8 << 20 // as in testdata/references.c

// recordAndMeasure checks that a scenario replays, and returns the size of its logs and packs.
func recordAndMeasure(t *testing.T, args ...string) (size int64) {
	t.Helper()
	cmd := glibc("references.c").command(t, args...)
	dir, recorded := cmd.Record(t)
	if recorded.Status != 0 {
		t.Fatal(recorded)
	}
	must(t, os.RemoveAll(cmd.Dir))
	checkReplay(t, e2etest.Command{}, dir, recorded)
	return folderSize(t, filepath.Join(dir, "logs")) + folderSize(t, filepath.Join(dir, "packs"))
}

func folderSize(t *testing.T, dir string) (size int64) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return err
	}))
	return size
}

func TestBulkInputIsNotCopiedAgain(t *testing.T) {
	t.Parallel()
	for name, most := range map[string]int64{
		"written_in_odd_pieces":         referencedSize / 50,
		"written_in_ranges_and_renamed": referencedSize / 50,
		"written_anew":                  referencedSize / 50,
		"overwritten_and_cut":           referencedSize / 8,
		"changed_by_another_process":    referencedSize / 25,
		"changed_through_a_mapping":     referencedSize / 50,
		"record_replaced":               referencedSize / 50,
		"repeated_input":                3 << 20, // of 16 MiB
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if size := recordAndMeasure(t, name); size > most {
				t.Errorf("%d bytes are stored, want at most %d", size, most)
			}
		})
	}
}

func TestUnchangedFileIsReferredTo(t *testing.T) {
	t.Parallel()
	content, path := make([]byte, referencedSize), filepath.Join(e2etest.Dir(t), "model")
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	must(t, os.WriteFile(path, content, 0o644))
	time.Sleep(2100 * time.Millisecond) // until a change would show in its time stamps

	// Only the last of its six readings, which follows a change, is logged.
	if size := recordAndMeasure(t, "unchanged", path); size < referencedSize/2 || size > referencedSize*21/20 {
		t.Errorf("%d bytes are stored for a file of %d", size, referencedSize)
	}
}

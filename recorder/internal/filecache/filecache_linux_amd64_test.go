package filecache

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writes(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

func add(t *testing.T, c *Cache, content string) Digest {
	t.Helper()
	d := sha256.Sum256([]byte(content))
	must(t, c.PutFile(d, writes(content)))
	must(t, c.PutPlan(d, Plan{[]byte("plan of " + content), []string{"/a.c", "/" + content + ".c"}}))
	return d
}

func has(c *Cache, d Digest) bool {
	_, packed, err := c.Open(d)
	return err == nil && packed.Close() == nil
}

func TestEntriesOutliveTheirWriter(t *testing.T) {
	dir, version := t.TempDir(), Version{Device: 1, Inode: 2, Size: 3, Modified: -4, Changed: 5}
	d := add(t, New(dir), "libc")
	New(dir).NoteDigest(version, d)

	c := New(dir)
	plan, packed, err := c.Open(d)
	must(t, err)
	defer packed.Close()
	if content, _ := io.ReadAll(packed); string(plan.Sites) != "plan of libc" || !slices.Equal(plan.Sources, []string{"/a.c", "/libc.c"}) || string(content) != "libc" {
		t.Errorf("got %q and %q", plan, content)
	}
	if got, ok := c.Digest(version); !ok || got != d {
		t.Errorf("got digest %x, %v", got, ok)
	}
	version.Changed++
	if _, ok := c.Digest(version); ok {
		t.Error("a changed file has the old digest")
	}
}

func TestDamagedEntriesAreMisses(t *testing.T) {
	c := New(t.TempDir())
	d := add(t, c, "libc")
	plan, err := os.ReadFile(c.planPath(d))
	must(t, err)
	for at := range plan {
		flipped := slices.Clone(plan)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{plan[:at], flipped} {
			if must(t, os.WriteFile(c.planPath(d), damaged, 0o600)); has(c, d) {
				t.Fatalf("the plan %x is used", damaged)
			}
		}
	}
	if add(t, c, "libc"); !has(c, d) {
		t.Fatal("a damaged entry cannot be replaced")
	}
	if must(t, os.Truncate(c.filePath(d), 1)); has(c, d) {
		t.Error("a short file is used")
	}
	add(t, c, "libc")
	if must(t, os.Chtimes(c.filePath(d), time.Time{}, time.Now().Add(time.Second))); has(c, d) {
		t.Error("a file that was written since is used")
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	c, failure := New(t.TempDir()), errors.New("the disk is full")
	if err := c.PutFile(Digest{}, func(io.Writer) error { return failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(c.dir, "*", "*")); len(left) != 0 {
		t.Errorf("it left %q", left)
	}
}

func TestWithoutAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("file", nil, 0o600))
	for _, dir := range []string{"", "file/cache"} {
		c := New(dir)
		c.NoteDigest(Version{}, Digest{})
		_, noted := c.Digest(Version{})
		if noted || c.PutFile(Digest{}, writes("x")) == nil || c.PutPlan(Digest{}, Plan{}) == nil || has(c, Digest{}) {
			t.Errorf("a cache in %q holds something", dir)
		}
		c.Trim()
	}
	if entries, _ := os.ReadDir("."); len(entries) != 1 {
		t.Errorf("the working folder has %v", entries)
	}
}

func TestTrimKeepsTheNewest(t *testing.T) {
	c := New(t.TempDir())
	var digests []Digest
	for i, content := range []string{"old", "mid", "new"} {
		d := add(t, c, content)
		c.NoteDigest(Version{Inode: uint64(i)}, d)
		must(t, os.Chtimes(c.filePath(d), time.Time{}, time.Unix(int64(1000*(i+1)), 0)))
		must(t, c.PutPlan(d, Plan{}))
		digests = append(digests, d)
	}
	c.trim(int64(len("mid") + len("new")))
	for i, d := range digests {
		_, noted := c.Digest(Version{Inode: uint64(i)})
		_, planErr := os.Stat(c.planPath(d))
		if want := i > 0; has(c, d) != want || noted != want || (planErr == nil) != want {
			t.Errorf("entry %d: has %v, noted %v, plan %v", i, has(c, d), noted, planErr)
		}
	}
}

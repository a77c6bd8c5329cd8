package vault

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const memory = "a secret in a server's memory"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func filled(t *testing.T, names ...string) (v *Vault, keyFile string) {
	image, keyFile := t.TempDir(), filepath.Join(t.TempDir(), "key")
	v, err := Open(t.TempDir(), keyFile)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(image, "pages"), []byte(memory), 0o600))
	for _, name := range names {
		must(t, v.Put(name, image))
	}
	return v, keyFile
}

func TestOnlyTheSameKeyOpensASnapshot(t *testing.T) {
	first, keyFile := filled(t, "a")
	if sealed, _ := os.ReadFile(first.path("a")); len(sealed) == 0 || bytes.Contains(sealed, []byte(memory)) {
		t.Errorf("the file holds %q", sealed)
	}
	second, err := Open(first.dir, keyFile)
	must(t, err)
	image := t.TempDir()
	must(t, second.Get("a", image))
	if got, _ := os.ReadFile(filepath.Join(image, "pages")); string(got) != memory {
		t.Errorf("the image holds %q", got)
	}

	must(t, os.Remove(keyFile))
	rebooted, err := Open(first.dir, keyFile)
	if must(t, err); !errors.Is(rebooted.Get("a", t.TempDir()), fs.ErrNotExist) {
		t.Error("with a new key, the snapshot does not count as missing")
	}
}

func TestASnapshotCannotPassForAnother(t *testing.T) {
	v, _ := filled(t, "a")
	if must(t, os.Rename(v.path("a"), v.path("b"))); v.Get("b", t.TempDir()) == nil {
		t.Error("it has")
	}
}

func TestTrimKeepsWhatIsInUse(t *testing.T) {
	v, _ := filled(t, "used", "older", "newer", "idle")
	for name, age := range map[string]time.Duration{"used": 3 * time.Hour, "older": 2 * time.Hour, "newer": time.Hour, "idle": 2 * maxIdle} {
		must(t, os.Chtimes(v.path(name), time.Time{}, time.Now().Add(-age)))
	}
	must(t, v.Get("used", t.TempDir()))
	has := func(name string) bool { _, err := os.Stat(v.path(name)); return err == nil }
	if v.trim(maxSize); has("idle") || !has("older") {
		t.Error("age is not heeded")
	}
	info, err := os.Stat(v.path("used"))
	must(t, err)
	if v.trim(2 * info.Size()); has("older") || !has("newer") || !has("used") {
		t.Error("the least recently used is not the one to go")
	}
}

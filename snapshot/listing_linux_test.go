package snapshot

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/reprise-faas/reprise/snapshot/internal/criu"
)

func TestWhichChangesKeepASnapshotFromOtherReplicas(t *testing.T) {
	mounts := []criu.Mount{{Path: "/", Type: "overlay", Writable: true}, {Path: "/tmp", Type: "tmpfs", Writable: true}, {Path: "/volume", Type: "ext4", Writable: true}}
	before := fstest.MapFS{"app/main.py": {}, "tmp/old": {}, "volume/old": {}}
	for path, matters := range map[string]bool{
		"app/main.py": true, "app/new": true, "tmp/model": true,
		"app/__pycache__/main.pyc": false, "tmp/.lock": false, "volume/new": false,
	} {
		after := maps.Clone(before)
		after[path] = &fstest.MapFile{Data: []byte("new")}
		if got := listOwn(before, mounts).difference(listOwn(after, mounts)); got != map[bool]string{true: "/" + path}[matters] {
			t.Errorf("after a change to %s, the difference is %q", path, got)
		}
	}
}

func TestAMountCountsByItsContent(t *testing.T) {
	name := func(secret string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "word"), []byte(secret), 0o600); err != nil {
			t.Fatal(err)
		}
		return (&keeper{Options: Options{Identity: "f", Mounted: []string{dir}}}).nameFor("serve")
	}
	if first := name("one"); first != name("one") || first == name("two") {
		t.Error("a snapshot's name follows the folder's path, or not the secret")
	}
}

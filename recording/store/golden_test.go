package store

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/recording"
)

var writeGolden = flag.String("write-golden-store", "", "make a golden store in this new `folder`")

// makeGolden uses each kind of part, a hole, a cut and replacements.
func makeGolden(t *testing.T, dir string) {
	r := newRig(t, Config{Location: filepath.Join(dir, "store"), KeysFile: filepath.Join(dir, "test.keys")})
	f, p := r.serve()
	p.call()
	f.commit()
	r.wait(8 * day)
	p.keyframe(true)
	p.fork().call()
	p.call()
	victim := p.call()
	f.close()
	r.gc(DefaultRetention())
	r.erase(victim)
}

// Every release must open the stores in testdata. Add one for a new version; never change one.
func TestGoldenStores(t *testing.T) {
	if dir := *writeGolden; dir != "" {
		keys, err := NewKeys(Config{Home: t.TempDir()})
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "test.keys"), keys, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		makeGolden(t, dir)
	}
	dir := filepath.Join("testdata", "v1")
	r := newRig(t, Config{Location: filepath.Join(dir, "store"), KeysFile: filepath.Join(dir, "test.keys")})
	if v := r.wantWhole(); v.Recordings != 1 || v.Tombstones != 2 || v.Leftovers != 0 {
		t.Errorf("got %+v", v)
	}
	var replayed, erased int
	for v, err := range r.List(r.ctx, Filter{}) {
		if r.must(err); strings.HasPrefix(v.Missing, "erased") {
			erased++
			continue
		}
		r.wantReplay(&fakeCall{Invocation: recording.Invocation{ID: v.ID}, secret: v.CallID})
		replayed++
	}
	if replayed != 2 || erased != 1 {
		t.Errorf("%d calls replay, and %d are erased", replayed, erased)
	}
}

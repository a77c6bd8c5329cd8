package store

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

type bundleEntry struct {
	name    string
	content []byte
}

// bundled returns a bundle of a live recording of which some has expired, and an auditor's settings.
func (r *rig) bundled() ([]byte, Config) {
	f, p := r.serve()
	p.chapter(recording.OutcomeOK)
	r.wait(10 * day)
	p.chapter(recording.OutcomeOK)
	r.gc(DefaultRetention())
	r.closedCall("another")
	var file bytes.Buffer
	_, err := r.WriteBundle(r.ctx, &file, []uuid.UUID{f.subject.ID}, map[string][]byte{"report.txt": []byte("no findings")})
	r.must(err)
	return file.Bytes(), r.auditor()
}

func (r *rig) auditor() Config {
	c := Config{Home: scratch(r.t)}
	c.KeysFile = filepath.Join(c.Home, "public.keys")
	r.must(os.WriteFile(c.KeysFile, r.keys.Public(), 0o600))
	return c
}

func (r *rig) verifyEntries(c Config, entries []bundleEntry) (whole bool) {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, e := range entries {
		w, err := archive.Create(e.name)
		r.must(err)
		_, err = w.Write(e.content)
		r.must(err)
	}
	r.must(archive.Close())
	v, err := VerifyBundle(r.ctx, c, bytes.NewReader(file.Bytes()), int64(file.Len()))
	return err == nil && v.Whole
}

func TestBundleShowsAnyChange(t *testing.T) {
	r := newRig(t, Config{})
	file, auditor := r.bundled()
	v, err := VerifyBundle(r.ctx, auditor, bytes.NewReader(file), int64(len(file)))
	if r.must(err); !v.Whole || v.Recordings != 1 || v.Tombstones != 1 || v.Leftovers != 0 || len(v.Bundle.Recordings) != 1 || v.Bundle.Recordings[0].Closed {
		t.Fatalf("got %+v, %+v", v, v.Bundle)
	}
	if v, err := VerifyBundle(r.ctx, newRig(t, Config{}).auditor(), bytes.NewReader(file), int64(len(file))); err != nil || v.Whole ||
		!strings.Contains(v.Problems[0].Problem, "do not trust") {
		t.Errorf("other keys give %+v, %v", v, err)
	}

	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	r.must(err)
	var entries []bundleEntry
	for _, f := range archive.File {
		content, err := f.Open()
		r.must(err)
		data, err := io.ReadAll(content)
		r.must(err)
		entries = append(entries, bundleEntry{f.Name, data})
	}
	if !r.verifyEntries(auditor, entries) {
		t.Error("packing it again counts as a change")
	}
	for i, e := range entries {
		changed := slices.Clone(entries)
		changed[i].content = append(bytes.Clone(e.content), ' ')
		for how, entries := range map[string][]bundleEntry{
			"changed": changed, "removed": slices.Delete(slices.Clone(entries), i, i+1), "doubled": append(slices.Clone(entries), changed[i]),
		} {
			if r.verifyEntries(auditor, entries) {
				t.Errorf("%s can be %s", e.name, how)
			}
		}
	}
	if r.verifyEntries(auditor, append(entries, bundleEntry{"../added", nil})) {
		t.Error("an entry can be added")
	}
}

func FuzzVerifyBundle(f *testing.F) {
	file, auditor := newRig(f, Config{}).bundled()
	f.Add(file)
	f.Add(file[:len(file)/2])
	f.Fuzz(func(t *testing.T, file []byte) {
		if v, err := VerifyBundle(t.Context(), auditor, bytes.NewReader(file), int64(len(file))); err == nil && v.Whole && v.Recordings != 1 {
			t.Errorf("got %+v", v)
		}
	})
}

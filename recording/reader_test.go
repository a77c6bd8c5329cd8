package recording

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/frames"
)

func isDamage(err error) bool {
	return errors.Is(err, ErrTruncated) || errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNewerFormat)
}

func copyGolden(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(goldenDir)))
	return dir
}

func TestEveryTruncationAndFlip(t *testing.T) {
	for name, whole := range filesOf(t, goldenDir) {
		t.Run(name, func(t *testing.T) {
			dir := copyGolden(t)
			path := filepath.Join(dir, name)
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(t, err)
			defer f.Close()
			check := func(damage string, at int, content []byte) {
				_, err := f.WriteAt(content, 0)
				must(t, errors.Join(err, f.Truncate(int64(len(content)))))
				err = checkGolden(dir)
				if !isDamage(err) || !strings.Contains(err.Error(), path) {
					t.Fatalf("%s at byte %d: %v", damage, at, err)
				}
			}
			for at := range whole {
				check("cut", at, whole[:at])
				for _, bits := range []byte{1 << (at % 8), 0xff} {
					flipped := slices.Clone(whole)
					flipped[at] ^= bits
					check("flipped", at, flipped)
				}
			}
		})
	}
}

func TestMissingParts(t *testing.T) {
	for name := range filesOf(t, goldenDir) {
		dir := copyGolden(t)
		path := filepath.Join(dir, name)
		must(t, os.Remove(path))
		if err := checkGolden(dir); name != manifestName && !errors.Is(err, ErrTruncated) {
			t.Errorf("without %s: %v", name, err)
		}
		must(t, os.Mkdir(path, 0o700))
		if err := checkGolden(dir); !errors.Is(err, ErrCorrupt) {
			t.Errorf("with a folder for %s: %v", name, err)
		}
	}
}

func TestOpenSaysWhatItFound(t *testing.T) {
	empty := t.TempDir()
	for path, want := range map[string]string{
		filepath.Join(empty, "absent"):         "no recording at",
		filepath.Join(goldenDir, manifestName): "is a file",
		empty:                                  "is not a recording",
	} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

// These streams are sound, and what they hold is not.
func TestWrongContent(t *testing.T) {
	end, other := Event{Kind: End}, Event{Kind: Changes}
	for _, c := range []struct {
		part    string
		content []byte
		want    string
	}{
		{"logs/1", nil, "no last event"},
		{"logs/1", encodeEvents([]Event{other}), "no last event"},
		{"logs/1", encodeEvents([]Event{end, other}), "goes on after"},
		{"logs/1", []byte{1, 0, 0, kindMask}, "unknown event"},
		{filePath(goldenFile.Name), []byte("another program"), "does not match its name"},
	} {
		dir := copyGolden(t)
		var stored bytes.Buffer
		must(t, frames.Pack(&stored, c.content))
		must(t, os.WriteFile(filepath.Join(dir, c.part), stored.Bytes(), 0o600))
		if err := checkGolden(dir); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%x in %s: got %v, want %q", c.content, c.part, err, c.want)
		}
	}
}

func TestPagesOutOfRange(t *testing.T) {
	r, err := Open(goldenDir)
	must(t, err)
	defer r.Close()
	for _, offset := range []uint64{1, PageSize, 1<<63 - 1, 1 << 63, 1<<64 - 1} {
		if err := r.ReadPages(make([]byte, PageSize), offset); !isDamage(err) || errors.Is(err, io.EOF) {
			t.Errorf("offset %d: %v", offset, err)
		}
	}
}

func TestNewerManifestMayHaveAnyShape(t *testing.T) {
	if _, err := decodeManifest([]byte(`{"format": 2, "checksum": [], "command": 5}`)); !errors.Is(err, ErrNewerFormat) {
		t.Error(err)
	}
}

// sealManifest fills in a blank checksum.
func sealManifest(text []byte) []byte { return replaceChecksum(text, blankChecksum, checksum(text)) }

func TestUnknownManifestMembersAreIgnored(t *testing.T) {
	m, err := decodeManifest(sealManifest([]byte(`{"format": 1, "checksum": "00000000", "name": "f", "region": "north"}`)))
	if err != nil || m.Name != "f" {
		t.Errorf("got %+v, %v", m, err)
	}
}

func FuzzManifest(f *testing.F) {
	text, err := encodeManifest(goldenManifest)
	must(f, err)
	f.Add(text)
	f.Add([]byte(`{"format": 1, "checksum": "00000000", "command": ["\"checksum\": \"0"], "started": "2026-01-02T03:04:05Z"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		want, err := decodeManifest(sealManifest(text))
		if err != nil {
			if !isDamage(err) {
				t.Fatal(err)
			}
			return
		}
		want.Started = want.Started.UTC()
		if text, err = encodeManifest(want); err != nil {
			return // a time that JSON can read and not write
		}
		if got, err := decodeManifest(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v comes back as %+v, %v", want, got, err)
		}
	})
}

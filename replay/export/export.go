// Package export moves one invocation as one file, which replays with no store, keys or network.
//
// The file is a zip archive of a recording's folder, with invocation.json beside it. Its log is an
// excerpt that keeps the original's event numbers. It begins at a keyframe that a replay makes just
// before the request, and holds the bytes of every object that is read from there on. Where no replay
// can make that keyframe, the excerpt begins at the recorder's last. docs/invocations.md has the format.
package export

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

// Options adjusts an export.
type Options struct {
	// Replay is for the replays that make and check the file. Their output is dropped.
	Replay replay.Options
	// OtherCalls is what the function of that name gives. A recording that is an excerpt has its own count.
	OtherCalls int
}

// A Storage holds a file while it is written and checked. An *os.File is one.
type Storage interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
}

// A Report describes a file that was written.
type Report struct {
	Size       int64
	OtherCalls int // whose data it may hold
	// Long means that it holds all events since the recorder's last keyframe, earlier requests included.
	Long bool
	// Unverified is nil if the file was seen to replay. Otherwise it says why not.
	Unverified error
}

// Write exports an invocation, in place of what the storage holds.
func Write(to Storage, r *recording.Recording, inv *recording.Invocation, o Options) (Report, error) {
	if inv.Missing != "" {
		return Report{}, unrecorded(inv)
	}
	quiet := replay.Options{MaxMemory: o.Replay.MaxMemory, Objects: o.Replay.Objects, Cache: o.Replay.Cache}
	about, m := description{Format: formatVersion, Invocation: inv}, r.Manifest
	if m.Excerpt.Of == uuid.Nil {
		m.Excerpt = recording.Excerpt{Of: inv.Recording, OtherCalls: o.OtherCalls}
	}
	c := copier{from: r, objects: quiet.Objects}

	if inv.Stream != 0 { // its process has no past to leave out
		size, err := write(to, m, about, func(w *recording.Writer) error { return c.fromOrigin(w, inv) })
		if err != nil {
			return Report{}, err
		}
		return Report{Size: size, OtherCalls: m.Excerpt.OtherCalls, Unverified: verify(to, size, quiet.MaxMemory)}, nil
	}
	size, unverified := write(to, m, about, func(w *recording.Writer) error { return c.fromReplay(w, inv, quiet) })
	if unverified == nil {
		unverified = verify(to, size, quiet.MaxMemory)
	}
	if unverified == nil {
		return Report{Size: size, OtherCalls: m.Excerpt.OtherCalls}, nil
	}
	size, err := write(to, m, about, func(w *recording.Writer) error { return c.fromOrigin(w, inv) })
	if err == nil && !isDivergence(unverified) {
		// It may be only the keyframe that could not be made.
		unverified = verify(to, size, quiet.MaxMemory)
	}
	return Report{Size: size, OtherCalls: m.Excerpt.OtherCalls, Long: true, Unverified: unverified}, err
}

func isDivergence(err error) bool {
	_, ok := errors.AsType[*replay.Divergence](err)
	return ok
}

func write(to Storage, m recording.Manifest, about description, fill func(*recording.Writer) error) (size int64, err error) {
	if err := to.Truncate(0); err != nil {
		return 0, err
	}
	out := io.NewOffsetWriter(to, 0)
	archive := zip.NewWriter(out)
	header := &zip.FileHeader{Name: descriptionName, Method: zip.Store, Modified: about.Invocation.Started}
	header.SetMode(0o600)
	entry, err := archive.CreateHeader(header)
	if err == nil {
		err = json.NewEncoder(entry).Encode(about)
	}
	w := recording.CreateZip(archive, m)
	if err == nil {
		err = fill(w)
	}
	if err == nil {
		err = errors.Join(w.Close(), archive.Close())
	}
	if err != nil {
		return 0, err
	}
	return out.Seek(0, io.SeekCurrent)
}

func verify(from io.ReaderAt, size, maxMemory int64) error {
	f, err := Open(from, size, "the exported file")
	if err != nil {
		return err
	}
	defer f.Recording.Close()
	_, err = replay.Invocation(f.Recording, f.Invocation, replay.Options{MaxMemory: maxMemory})
	return err
}

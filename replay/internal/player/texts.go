//go:build linux && amd64

package player

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise-faas/reprise/recording"
)

// archives has the rank of each archive of source files that a guest's events have named.
type archives map[string]uint64

// noteTexts only remembers an archive. One beyond the limit is kept, for texts to refuse: a replay
// that reads no sources need not fail over them.
func (g *guest) noteTexts(f *recording.Effect) {
	if g.archives == nil {
		g.archives = archives{}
	}
	if len(g.archives) <= recording.MaxTexts {
		g.archives[f.Source.Name] = max(g.archives[f.Source.Name], f.Value)
	}
}

// notes returns the effects that name the archives, the lowest rank first.
func (a archives) notes() (effects []recording.Effect) {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		effects = append(effects, recording.Effect{Op: recording.Texts, Value: a[name], Source: recording.Source{Kind: recording.File, Name: name}})
	}
	slices.SortStableFunc(effects, func(a, b recording.Effect) int { return cmp.Compare(a.Value, b.Value) })
	return effects
}

func (c *capture) textNotes() error { return c.changes(c.archives.notes()...) }

// texts returns the user's source files that the recording has for the guest as it stands, by the
// path that the program knows them by. The paths are clean, as by path.Clean.
func (g *guest) texts() (map[string][]byte, error) {
	if len(g.archives) > recording.MaxTexts {
		return nil, errTooManyTexts
	}
	texts, room := map[string][]byte{}, recording.MaxTextsSize
	for _, note := range g.archives.notes() {
		archive := archiveBuffer{room: room}
		_, err := g.session.recording.WriteFile(&archive, note.Source.Name)
		if err == nil {
			err = recording.ReadTexts(texts, archive.content)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the source files: %w", err)
		}
		room -= len(archive.content)
	}
	return texts, nil
}

var errTooManyTexts = fmt.Errorf("the recording is %w: a process has more than %d source files, or %d MiB of them",
	recording.ErrCorrupt, recording.MaxTexts, recording.MaxTextsSize>>20)

// An archiveBuffer keeps a small file from unpacking into all of the machine's memory.
type archiveBuffer struct {
	content []byte
	room    int
}

func (b *archiveBuffer) Write(p []byte) (int, error) {
	if len(b.content)+len(p) > b.room {
		return 0, errTooManyTexts
	}
	b.content = append(b.content, p...)
	return len(p), nil
}

// Texts is texts, for a scene's guest.
func (g *Guest) Texts() (map[string][]byte, error) { return g.process.guest.texts() }

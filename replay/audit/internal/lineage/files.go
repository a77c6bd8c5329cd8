package lineage

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

// maxWriters is how many are remembered of a file that is added to: the first, and the latest.
const maxWriters = 5

// A disk has the files that were written, by path. Each container has its own. All other recordings are taken to
// share one, as they do under a watchdog that starts one for each call.
type disk map[string]*file

type file struct {
	writers []*conduct.Act
	removed bool // it may still be open, and be executed by its descriptor
}

func (d disk) at(path string) *file {
	if d[path] == nil || d[path].removed {
		d[path] = new(file)
	}
	return d[path]
}

func (f *file) add(writer *conduct.Act) {
	if slices.Contains(f.writers, writer) {
		return
	} else if len(f.writers) == maxWriters {
		f.writers = slices.Delete(f.writers, 1, 2)
	}
	f.writers = append(f.writers, writer)
}

func isDevice(path string) bool {
	return strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/") || strings.HasPrefix(path, "/proc/") ||
		strings.HasPrefix(path, "descriptor ")
}

func (f *finder) diskOf(s *conduct.Source) disk {
	var id uuid.UUID
	if s.Manifest.Container {
		id = s.ID
	}
	if f.disks[id] == nil {
		f.disks[id] = disk{}
	}
	return f.disks[id]
}

func (f *finder) useFile(u use) {
	a, d := u.act, f.diskOf(u.act.Episode.Source)
	switch known := d[a.Subject]; {
	case isDevice(a.Subject) && a.Resolved == "":
	case a.Kind == conduct.Write:
		if u.isFirst || known == nil {
			known = d.at(a.Subject)
		}
		if a.Replaces && u.isFirst {
			known.writers = nil
		}
		if known.add(a); a.Resolved != "" {
			d[a.Resolved] = known
		}
	case a.Kind == conduct.Rename:
		d.rename(a)
	case a.Kind == conduct.Link:
		d[a.Subject] = d.at(a.Detail)
	case a.Kind == conduct.Remove && known != nil:
		d[a.Subject] = &file{known.writers, true}
	case a.Kind == conduct.Chmod && known != nil:
		known.add(a)
	case a.Kind != conduct.Remove && a.Kind != conduct.Chmod:
		f.take(a, known)
		f.take(a, d[a.Resolved])
	}
}

func (d disk) rename(a *conduct.Act) {
	from, to := a.Detail, a.Subject
	if moved := d[from]; moved != nil {
		delete(d, from)
		d[to] = moved
		moved.add(a)
		return
	}
	within := map[string]*file{} // it may be a folder
	for path, moved := range d {
		if rest, ok := strings.CutPrefix(path, from); ok && strings.HasPrefix(rest, "/") {
			within[to+rest] = moved
			delete(d, path)
		}
	}
	for path, moved := range within {
		d[path] = moved
	}
}

func (f *finder) take(a *conduct.Act, from *file) {
	if from == nil {
		return
	}
	kind := File
	if a.Kind == conduct.Run || a.Kind == conduct.Load {
		kind = Program
	}
	for _, writer := range from.writers {
		f.link(kind, writer, a, writer.Episode.Source != a.Episode.Source)
	}
}

package snapshot

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/reprise-faas/reprise/snapshot/internal/criu"
)

const maxListed = 1 << 20

// A listing has the files that are a container's own, by path. A snapshot does not hold them, so a server
// that changes one while it starts cannot be restored in another container.
type listing map[string]fileState

type fileState struct {
	mode           fs.FileMode
	size, modified int64
}

func listFiles(c *criu.Container) listing {
	mounts, err := c.Mounts()
	root, rootErr := os.OpenRoot(c.Root())
	if err != nil || rootErr != nil {
		return nil
	}
	defer root.Close()
	return listOwn(root.FS(), mounts)
}

// listOwn returns nil if there are too many.
func listOwn(root fs.FS, mounts []criu.Mount) listing {
	l, own := listing{}, map[string]bool{}
	for _, m := range mounts {
		own[m.Path] = m.Writable && (m.Path == "/" || m.Type == "tmpfs")
	}
	for top, isOwn := range own {
		if !isOwn {
			continue
		}
		start := path.Clean("." + top)
		_ = fs.WalkDir(root, start, func(name string, entry fs.DirEntry, err error) error {
			_, mounted := own["/"+name]
			switch {
			case err != nil:
			case len(l) == maxListed:
				return fs.SkipAll
			// Python's bytecode is only a cache, and .lock is a watchdog's sign of health.
			case mounted && name != start, entry.Name() == "__pycache__", name == "tmp/.lock":
				if entry.IsDir() {
					return fs.SkipDir
				}
			default:
				l["/"+name] = stateOf(entry)
			}
			return nil
		})
	}
	if len(l) == maxListed {
		return nil
	}
	return l
}

// stateOf leaves out a folder's time, which a temporary file changes too.
func stateOf(entry fs.DirEntry) fileState {
	if info, err := entry.Info(); err == nil && entry.Type().IsRegular() {
		return fileState{info.Mode(), info.Size(), info.ModTime().UnixNano()}
	}
	return fileState{mode: entry.Type()}
}

// difference returns the first path that differs, or "".
func (l listing) difference(later listing) string {
	if l == nil || later == nil {
		return "/"
	}
	paths := slices.AppendSeq(slices.Collect(maps.Keys(l)), maps.Keys(later))
	paths = slices.DeleteFunc(paths, func(path string) bool { return l[path] == later[path] })
	if len(paths) == 0 {
		return ""
	}
	return slices.Min(paths)
}

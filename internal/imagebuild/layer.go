package imagebuild

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxLinks = 40 // on the way to one file, as in Linux
	maxFiles = 500_000
)

// An entry is a folder, a symbolic link, a file of this machine, or else text.
type entry struct {
	isDir  bool
	link   string
	source string
	info   fs.FileInfo // of source
	text   string
}

// A layer lists the files of one layer of an image. Adding to it cannot fail: the first error is kept,
// and stops it from being packed.
type layer struct {
	entries map[string]entry // by absolute path, which has no link in it
	err     error
	// finish adds files that follow from the others and are slow to make. A cached layer needs none.
	finish func(*layer) error
}

// A filter says which of a folder's files and folders to leave out, by their path below it.
type filter func(relative string) bool

func newLayer() *layer { return &layer{entries: map[string]entry{}} }

func (l *layer) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

// put adds an entry and the folders above it.
func (l *layer) put(name string, e entry) {
	if len(l.entries) >= maxFiles {
		l.fail(fmt.Errorf("%s: a layer holds at most %d files", name, maxFiles))
		return
	}
	l.entries[name] = e
	for dir := path.Dir(name); dir != "/" && !l.entries[dir].isDir; dir = path.Dir(dir) {
		l.entries[dir] = entry{isDir: true}
	}
}

// place returns the path at which to put a file. Where this machine's /bin and /lib are links into /usr,
// a folder of that name in one layer would hide the link in another.
func (l *layer) place(name string) string {
	name = path.Join("/", name)
	top, rest, _ := strings.Cut(name[1:], "/")
	if slices.Contains([]string{"bin", "sbin", "lib", "lib64"}, top) {
		if _, err := os.Readlink("/" + top); err == nil {
			return path.Join(l.mirrorLinks("/"+top), rest)
		}
	}
	return name
}

func (l *layer) write(name, text string) { l.put(l.place(name), entry{text: text}) }

// subtract takes out the files that a lower layer has already.
func (l *layer) subtract(lower *layer) {
	maps.DeleteFunc(l.entries, func(name string, e entry) bool { return e.source != "" && e.source == lower.entries[name].source })
}

// mirrorLinks adds each symbolic link on the way to a file, and returns the file's real path.
func (l *layer) mirrorLinks(name string) string {
	real, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(real, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			real = next
			continue
		}
		if links++; links > maxLinks {
			l.fail(fmt.Errorf("%s: its symbolic links form a loop", name))
			break
		}
		l.put(next, entry{link: target})
		if path.IsAbs(target) {
			real = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return real
}

// mirror adds a file or folder at the path that it has on this machine, with all that its links lead to.
// What does not exist is left out.
func (l *layer) mirror(name string, skip filter) {
	var visit func(name, relative string)
	visit = func(name, relative string) {
		info, err := os.Stat(name)
		if err != nil || relative != "" && skip != nil && skip(relative) {
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				l.fail(err)
			}
			return
		}
		real := l.mirrorLinks(name)
		if info.Mode().IsRegular() {
			l.put(real, entry{source: real, info: info})
		}
		if !info.IsDir() || real != name && relative != "" && l.entries[real].isDir {
			return
		}
		l.put(real, entry{isDir: true})
		children, err := os.ReadDir(real)
		l.fail(err)
		for _, child := range children {
			visit(path.Join(real, child.Name()), path.Join(relative, child.Name()))
		}
	}
	visit(name, "")
}

func (l *layer) mirrorProgram(name string) {
	found, err := exec.LookPath(name)
	if err == nil {
		found, err = filepath.Abs(found)
	}
	if l.fail(err); err == nil {
		l.mirror(found, nil)
	}
}

// copy adds a file or folder under another path. A link that stays inside the folder is kept, and one
// that leaves it is replaced by what it leads to.
func (l *layer) copy(name, source string, skip filter) {
	root, err := realPath(source)
	if err != nil {
		l.fail(err)
		return
	}
	l.copyBelow(l.place(name), root, "", skip, nil)
}

// copyBelow copies root/relative to name/relative. outer has the roots from which links led to this one.
func (l *layer) copyBelow(name, root, relative string, skip filter, outer []string) {
	source, to := filepath.Join(root, relative), path.Join(name, relative)
	if l.err != nil || relative != "" && skip != nil && skip(relative) {
		return
	}
	info, err := os.Lstat(source)
	switch {
	case err != nil:
		l.fail(err)
	case info.Mode().IsRegular():
		l.put(to, entry{source: source, info: info})
	case info.IsDir():
		l.put(to, entry{isDir: true})
		children, err := os.ReadDir(source)
		l.fail(err)
		for _, child := range children {
			l.copyBelow(name, root, path.Join(relative, child.Name()), skip, outer)
		}
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := realPath(source)
		if err != nil { // such as an editor's lock: it leads nowhere in the image either
			target, err = os.Readlink(source)
			l.fail(err)
			l.put(to, entry{link: target})
		} else if within(root, target) {
			link, _ := filepath.Rel(filepath.Dir(source), target)
			l.put(to, entry{link: link})
		} else if outer := append(slices.Clip(outer), root); slices.ContainsFunc(outer, func(dir string) bool { return within(target, dir) }) {
			l.fail(fmt.Errorf("%s is a link to %s, which would then contain itself: remove the link", source, target))
		} else {
			l.copyBelow(to, target, "", skip, outer)
		}
	}
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

func within(dir, name string) bool {
	relative, err := filepath.Rel(dir, name)
	return err == nil && filepath.IsLocal(relative)
}

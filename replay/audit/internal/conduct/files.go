package conduct

import (
	"encoding/binary"
	"path"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/testimony"
)

// pathOf returns the path that two arguments name, either of which may be -1. It stays relative if its
// folder is not known.
func (p *process) pathOf(t *thread, c *syscall, folderArg, nameArg int) string {
	name, folder := "", t.folder
	if nameArg >= 0 {
		name = p.function.intern(c.text(nameArg))
	}
	if folderArg >= 0 && int32(c.args[folderArg]) != atWorkingFolder {
		folder = t.describe(int32(c.args[folderArg])).subject
	}
	if !path.IsAbs(name) {
		name = path.Join(folder, name)
	}
	name = path.Clean(name)
	for _, links := range [...]string{"/proc/self/fd/", "/dev/fd/"} {
		if number, ok := strings.CutPrefix(name, links); ok {
			if fd, err := strconv.Atoi(number); err == nil && t.describe(int32(fd)).role == file {
				return t.describe(int32(fd)).subject
			}
		}
	}
	return name
}

func opens(folderArg, nameArg, flagsArg int) handler {
	return func(p *process, t *thread, c *syscall) {
		refused := c.result == errAccess || c.result == errPermitted || c.result == errReadOnly
		if c.result < 0 && !refused {
			return
		}
		var flags uint64 = openWrites
		if how := c.at(2); c.is("openat2") && len(how) >= 8 {
			flags = binary.LittleEndian.Uint64(how)
		} else if c.is("openat2") {
			flags = 0 // they are not in the log, but a write will show
		} else if flagsArg >= 0 {
			flags = c.args[flagsArg]
		}
		name := p.pathOf(t, c, folderArg, nameArg)
		kind := p.program.reading(name)
		if !refused {
			t.put(c.result, &description{role: file, subject: name, reading: kind})
		}
		var a *Act
		if flags&openWrites != 0 {
			a = p.act(t, Write, name, "")
			a.Replaces = a.Replaces || flags&openTruncates != 0 && !refused
		} else if flags&openNoContent == 0 {
			a = p.act(t, kind, name, "")
		}
		if a != nil {
			a.Refused = refused && (a.Refused || a.Count == 1)
		}
		if given := c.text(nameArg); t.life != nil && (flags&openWrites != 0 || c.is("openat2")) {
			t.life.claim(testimony.Open, string(given[:min(len(given), testimony.MaxDetail)]), c.entered.time, p.now, a)
		}
	}
}

// madeMemoryFile names it as the kernel does.
func (p *process) madeMemoryFile(t *thread, c *syscall) {
	t.put(c.result, &description{role: file, subject: "/memfd:" + string(c.text(0)), reading: Read})
}

func (p *process) wrote(t *thread, d *description, size int64) {
	p.touch(t, Write, d.subject, "").Out += size
}

func (p *process) readFile(t *thread, c *syscall, d *description) {
	kind := d.reading
	if c.args[0] == 0 && p.program.readsInput() {
		kind = Load
	}
	if c.result > 0 {
		p.touch(t, kind, d.subject, "").In += c.result
	}
	// Pieces of one byte, as a shell reads them, are no secrets. So the whole is known only at its end.
	if d.reading == Secret && len(d.secret) < maxNotes {
		d.secret = append(d.secret, c.memory...)
		if c.result < int64(c.args[2]) || !c.is("read") || c.result > 1 || string(c.memory) == "\n" {
			p.function.Secrets.addFile(d.subject, string(d.secret))
		}
	}
}

func (p *process) mapped(t *thread, c *syscall) {
	const executable, writable, shared, anonymous = 0x4, 0x2, 0x1, 0x20
	d := t.descriptors[int32(c.args[4])]
	switch {
	case c.args[3]&anonymous != 0 || d == nil || d.role != file:
	case c.args[2]&executable != 0:
		p.touch(t, Load, d.subject, "")
	case c.args[2]&writable != 0 && c.args[3]&shared != 0:
		p.touch(t, Write, d.subject, "")
	}
}

func (p *process) moved(t *thread, c *syscall) {
	if c.is("fchdir") {
		t.folder = p.pathOf(t, c, 0, -1)
	} else {
		t.folder = p.pathOf(t, c, -1, 0)
	}
}

func (p *process) toldFolder(t *thread, c *syscall) {
	if folder := c.text(0); len(folder) > 0 && !path.IsAbs(t.folder) {
		t.folder = string(folder)
	}
}

func changes(kind Kind, folderArg, nameArg int) handler {
	return func(p *process, t *thread, c *syscall) {
		var mode string
		if kind == Chmod {
			mode = "0" + strconv.FormatUint(c.args[max(folderArg, nameArg)+1]&0o7777, 8)
		}
		p.act(t, kind, p.pathOf(t, c, folderArg, nameArg), mode)
	}
}

func joins(kind Kind, oldFolder, oldName, newFolder, newName int) handler {
	return func(p *process, t *thread, c *syscall) {
		from, to := p.pathOf(t, c, oldFolder, oldName), p.pathOf(t, c, newFolder, newName)
		if target := string(c.text(oldName)); strings.HasPrefix(c.name, "symlink") && !path.IsAbs(target) {
			from = path.Join(path.Dir(to), target)
		}
		p.act(t, kind, to, from)
	}
}

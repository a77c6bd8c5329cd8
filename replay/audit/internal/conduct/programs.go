package conduct

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recording"
)

const (
	maxStack     = 256 << 10
	maxArguments = 1024 // bytes that are shown
)

// A program is what a process runs.
type program struct {
	endings []string // of the files that it takes for code, if it is an interpreter
	script  string   // its first argument that is no option
	relays  bool     // it is a watchdog, and sends only what others have
}

// IsShell reports whether a Run is that of one, or of a script for one.
func IsShell(run *Act) bool {
	first, _, _ := strings.Cut(run.Detail, " ")
	return slices.ContainsFunc([]string{run.Subject, run.Resolved, first}, func(name string) bool {
		return slices.Contains(endingsOf(name), ".sh")
	})
}

func endingsOf(program string) []string {
	switch strings.TrimRight(strings.TrimPrefix(path.Base(program), "-"), "0123456789.") {
	case "sh", "dash", "bash", "ash", "zsh", "ksh", "csh", "tcsh", "fish":
		return []string{".sh"}
	case "python":
		return []string{".py", ".pyc", ".pth"}
	case "node", "nodejs", "deno", "bun":
		return []string{".js", ".mjs", ".cjs", ".ts"}
	case "perl":
		return []string{".pl", ".pm"}
	case "ruby":
		return []string{".rb"}
	case "php":
		return []string{".php"}
	case "java":
		return []string{".jar", ".class"}
	}
	return nil
}

// reading says what it is for this program to read a file.
func (p *program) reading(name string) Kind {
	switch {
	case p.endings != nil && (slices.Contains(p.endings, path.Ext(name)) || name == p.script):
		return Load
	case holdsSecret(name):
		return Secret
	}
	return Read
}

// readsInput reports whether it takes its stdin for code.
func (p *program) readsInput() bool { return p.endings != nil && p.script == "" }

// A loading gathers what a new program is given. Its stack is the last run of memory that is written.
type loading struct {
	path     string // as it was named, which may be a script's
	resolved string
	at       place

	stack []recording.Effect
	end   uint64
}

func (l *loading) take(e *recording.Event) {
	for _, f := range e.Effects {
		if f.Op != recording.Write && f.Op != recording.Copy {
			continue
		} else if f.Addr != l.end || len(l.stack) > 0 && l.end-l.stack[0].Addr > maxStack {
			l.stack = l.stack[:0]
		}
		f.Data = bytes.Clone(f.Data[:min(len(f.Data), maxStack)])
		l.stack, l.end = append(l.stack, f), f.Addr+f.Size+uint64(len(f.Data))
	}
}

func (p *process) executed(t *thread) string {
	if t.call.is("execveat") {
		return p.pathOf(t, &t.call, 0, 1)
	}
	return p.pathOf(t, &t.call, -1, 0)
}

func (p *process) start(e *recording.Event) {
	l := &loading{resolved: strings.TrimSuffix(e.Text, " (deleted)"), at: place{time: e.Time}}
	if p.loading != nil {
		l.path = p.loading.path
	}
	for _, t := range p.threads {
		if t.call.open && t.call.executes() {
			l.path, t.call.open = p.executed(t), false
		}
	}
	p.endLives(!p.inGap)
	p.pid, p.inGap, p.loading = e.Number, false, l
	l.take(e)
}

func (p *process) loaded(t *thread) {
	l := p.loading
	if p.loading = nil; l.resolved == "" {
		return
	}
	var stack []byte
	for i := range l.stack {
		stack = append(stack, p.dataOf(&l.stack[i], maxStack)...)
	}
	arguments, environ := parseStack(stack, l.end-uint64(len(stack)))
	p.function.Secrets.addEnviron(environ)
	if folder := faas.Lookup(environ, "PWD"); t.folder == "" && path.IsAbs(folder) {
		t.folder = folder
	}
	p.program = program{endings: endingsOf(l.resolved), relays: faas.IsWatchdog(l.resolved)}
	if len(arguments) > 0 && p.program.endings == nil { // as for busybox
		p.program.endings = endingsOf(arguments[0])
	}
	if i := slices.IndexFunc(arguments[min(1, len(arguments)):], func(word string) bool { return !strings.HasPrefix(word, "-") }); i >= 0 {
		if p.program.script = path.Clean(arguments[i+1]); !path.IsAbs(p.program.script) {
			p.program.script = path.Join(t.folder, p.program.script)
		}
	}
	line := strings.Join(arguments, " ")
	a := p.act(t, Run, cmp.Or(l.path, l.resolved), p.function.intern([]byte(line[:min(len(line), maxArguments)])))
	if a.Subject != l.resolved {
		a.Resolved = l.resolved
	}
	if p.starts != nil && a.Episode != nil {
		p.starts[p.pid] = append(p.starts[p.pid], start{l.at.time, l.resolved, a})
	}
}

// parseStack reads what the kernel gives a program, from the address of its count of arguments. Of other
// memory, as that of a restored snapshot, it makes nothing.
func parseStack(stack []byte, base uint64) (arguments, environ []string) {
	if len(stack) < 8 {
		return nil, nil
	}
	var lists [2][]string
	rest, room := stack[8:], len(stack) // pointers may share a long text
	for i := range lists {
		for ; len(rest) >= 8 && binary.LittleEndian.Uint64(rest) != 0; rest = rest[8:] {
			offset := binary.LittleEndian.Uint64(rest) - base
			if offset >= uint64(len(stack)) || room < 0 {
				return nil, nil
			}
			text, _, _ := bytes.Cut(stack[offset:], []byte{0})
			lists[i], room = append(lists[i], string(text)), room-len(text)
		}
		rest = rest[min(8, len(rest)):]
	}
	if uint64(len(lists[0])) != binary.LittleEndian.Uint64(stack) {
		return nil, nil
	}
	return lists[0], lists[1]
}

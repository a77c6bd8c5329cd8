//go:build linux && amd64

package node

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sourcemap/sourcemap"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// maxSites bounds the lines that get a breakpoint unasked.
const maxSites = 10_000

// A place is a line, in the original where a source map gives one.
type place struct {
	path string
	line int
}

// A location is the inspector's, which counts from 0.
type location struct {
	ScriptID     string `json:"scriptId"`
	LineNumber   int    `json:"lineNumber"`
	ColumnNumber int    `json:"columnNumber"`
}

// A script is a file that V8 has compiled.
type script struct {
	path      string
	text      string // "" until it has been needed
	mapping   *sourcemap.Consumer
	originals map[string]string // their names in the map, by path
	lines     []site            // nil until they have been needed
}

// A site is where a line's breakpoint goes.
type site struct {
	place
	location
}

func pathOf(address string) string {
	if u, err := url.Parse(address); err == nil && u.Scheme == "file" {
		return u.Path
	}
	return address
}

func (p *Program) isUser(file string) bool {
	return path.IsAbs(file) && !strings.Contains(file, "/node_modules/") && !strings.HasPrefix(file, "/usr/share/nodejs/") &&
		!program.IsTemplate(file, p.TextPaths())
}

type parsedScript struct{ ScriptID, URL, SourceMapURL string }

func (p *Program) scriptOf(parsed parsedScript) *script {
	s, known := p.scripts[parsed.URL]
	if known {
		return s
	}
	s = &script{path: pathOf(parsed.URL), originals: map[string]string{}}
	if p.scripts[parsed.URL] = s; parsed.SourceMapURL == "" || !p.isUser(s.path) {
		return s
	}
	where, content := s.path, []byte(nil)
	if head, data, inline := strings.Cut(parsed.SourceMapURL, ","); inline && strings.HasPrefix(head, "data:") {
		content, _ = base64.StdEncoding.DecodeString(data) // then it does not parse
	} else if where = pathOf(parsed.SourceMapURL); !path.IsAbs(where) {
		where = path.Join(path.Dir(s.path), where)
	}
	if content == nil {
		content = p.Texts[where]
	}
	if s.mapping = parseMap("file://"+where, content); s.mapping == nil {
		p.say("the source map of %s is not in the recording, or cannot be read, so its lines are shown as they ran", s.path)
	}
	return s
}

// parseMap returns nil for one that is malformed. At some, the library panics.
func parseMap(address string, content []byte) *sourcemap.Consumer {
	defer func() { _ = recover() }()
	mapping, _ := sourcemap.Parse(address, content)
	return mapping
}

// original returns no name for a location that the map lacks, or has out of range.
func (s *script) original(l location) (name string, line int) {
	defer func() { _ = recover() }()
	name, _, line, _, _ = s.mapping.Source(l.LineNumber+1, l.ColumnNumber)
	return name, line
}

// placeOf returns a location's line. ok is false for code that a compiler has added.
func (s *script) placeOf(l location) (_ place, ok bool) {
	if s.mapping == nil {
		return place{s.path, l.LineNumber + 1}, true
	}
	name, line := s.original(l)
	if pathOf(name) == "" || line < 1 {
		return place{s.path, l.LineNumber + 1}, false
	}
	file := pathOf(name)
	if _, rest, isURL := strings.Cut(file, "://"); isURL { // such as webpack://app/./src/handler.ts
		file = path.Join(path.Dir(s.path), rest)
	}
	s.originals[file] = name
	return place{file, line}, true
}

var beginsFunction = regexp.MustCompile(`=>|\bfunction\b`)

// findLines keeps the first place on each line at which V8 can stop, and the first in a function that
// begins there.
func (s *script) findLines(a *agent, id string) error {
	var source struct{ ScriptSource string }
	if err := a.ask("Debugger.getScriptSource", map[string]any{"scriptId": id}, &source); err != nil {
		return err
	}
	s.text, s.lines = source.ScriptSource, []site{}
	texts, seen := strings.Split(s.text, "\n"), map[place]int{}
	const perAnswer = 1000
	for start := (location{ScriptID: id}); ; start.ColumnNumber++ {
		var possible struct{ Locations []location }
		if err := a.ask("Debugger.getPossibleBreakpoints", map[string]any{"start": start}, &possible); err != nil {
			return err
		}
		for _, l := range possible.Locations {
			at, ok := s.placeOf(l)
			first, text := seen[at]-1, texts[min(max(l.LineNumber, 0), len(texts)-1)]
			isInner := first >= 0 && s.lines[first].LineNumber == l.LineNumber && s.lines[first].ColumnNumber < l.ColumnNumber &&
				l.ColumnNumber < len(text)-2 && beginsFunction.MatchString(text[s.lines[first].ColumnNumber:l.ColumnNumber])
			if start = l; ok && (first == -1 || isInner) {
				if s.lines = append(s.lines, site{at, l}); isInner {
					seen[at] = -1
				} else {
					seen[at] = len(s.lines)
				}
			}
		}
		if len(possible.Locations) < perAnswer {
			return nil
		}
	}
}

// arm gives breakpoints to the scripts that have been compiled since it was last called.
func (r *run) arm() error {
	var parsed []parsedScript
	if err := r.ask("scripts", nil, &parsed); err != nil {
		return err
	}
	for _, each := range parsed {
		s := r.scriptOf(each)
		r.byID[each.ScriptID] = s
		if !r.isUser(s.path) && !slices.ContainsFunc(slices.Collect(maps.Keys(r.pinned)), func(at place) bool { return at.path == s.path }) {
			continue
		} else if s.lines == nil {
			if err := s.findLines(r.agent, each.ScriptID); err != nil {
				return err
			}
		}
		for _, line := range s.lines {
			if err := r.armSite(line, each.ScriptID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) armSite(s site, id string) error {
	b := breakpoint{place: s.place, own: r.isUser(s.path)}
	if b.own && r.unasked == maxSites {
		b.own, r.trace.crowded = false, true
		r.say("your code has over %d lines; the rest are stopped at only by a breakpoint", maxSites)
	} else if b.own {
		r.unasked++
	}
	if !b.own && !r.pinned[s.place] {
		return nil
	}
	var set struct{ BreakpointID string }
	if s.ScriptID, b.limit = id, hot; r.slow[s.place] {
		b.limit = 1
	}
	b.location = s.location
	condition := fmt.Sprintf("__reprise(%d, %d)", len(r.breakpoints), b.limit)
	err := r.ask("Debugger.setBreakpoint", map[string]any{"location": s.location, "condition": condition}, &set)
	if _, refused := err.(refusal); !refused { // as for two lines with one location
		b.id = set.BreakpointID
		r.breakpoints = append(r.breakpoints, b)
		return err
	}
	return nil
}

// Files returns the scripts, and the originals of the user's.
func (p *Program) Files() (files []string) {
	for _, s := range p.scripts {
		files = append(slices.AppendSeq(files, maps.Keys(s.originals)), s.path)
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// Text has V8's copy of a script, and the originals that a source map holds.
func (p *Program) Text(file string) (string, bool) {
	for _, s := range p.scripts {
		if name, ok := s.originals[file]; ok && s.mapping.SourceContent(name) != "" {
			return s.mapping.SourceContent(name), true
		} else if s.path == file && s.text == "" && p.view != nil {
			s.text = p.view.textOf(s)
		}
		if s.path == file && s.text != "" {
			return s.text, true
		}
	}
	return "", false
}

func (r *run) textOf(s *script) string {
	var source struct{ ScriptSource string }
	for id, other := range r.byID {
		if other == s && r.ask("Debugger.getScriptSource", map[string]any{"scriptId": id}, &source) == nil {
			break
		}
	}
	return source.ScriptSource
}

//go:build linux && amd64

package session

import (
	"errors"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

var shouting = program.Frame{Evaluate: func(expression string) (program.Value, error) {
	if expression == "" {
		return program.Value{}, errors.New("empty")
	}
	return program.Value{Text: strings.ToUpper(expression)}, nil
}}

func TestMessages(t *testing.T) {
	for message, want := range map[string]string{"a {b} c": "a B c", "{{k: v}[k]}": "{K: V}[K]", "a} {": "a} {", "{}é": "<empty>é"} {
		if got := interpolate(message, shouting); got != want {
			t.Errorf("%q gives %q, want %q", message, got, want)
		}
	}
}

func FuzzMessages(f *testing.F) {
	f.Add("a {b{c}} }{")
	f.Fuzz(func(t *testing.T, message string) {
		message = strings.ToValidUTF8(message, "")
		if got := interpolate(message, shouting); !strings.Contains(message, "}") && got != message {
			t.Errorf("%q gives %q", message, got)
		}
	})
}

type files struct {
	program.Program
	paths []string
}

func (f files) Files() []string { return f.paths }

func TestPathsAreMatchedByTheirEnds(t *testing.T) {
	own := map[string][]byte{"/app/function/handler.py": nil, "/app/a/util.py": nil, "/app/b/util.py": nil}
	s := New(files{paths: []string{"/lib/wsgi/handler.py", "/lib/json/decoder.py"}}, &program.Subject{Texts: own})
	for given, want := range map[string]string{
		"handler.py": "/app/function/handler.py", "./handler.py": "/app/function/handler.py", `C:\me\handler.py`: "/app/function/handler.py",
		"wsgi/handler.py": "/lib/wsgi/handler.py", "/home/me/b/util.py": "/app/b/util.py", "decoder.py": "/lib/json/decoder.py",
		"util.py": "give more of its path", "c/util.py": "no such source file", "andler.py": "no such source file",
	} {
		if got, err := s.Resolve(given); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gives %q, %v; want %s", given, got, err, want)
		}
	}
}

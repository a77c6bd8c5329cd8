package imagebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/functions"
)

// A template is a language's way to run a handler.
type template struct {
	name     string
	handlers []string // a folder with one of these files is the template's
	add      func(*build, context.Context) error
}

var templates = []template{
	{"python", []string{"handler.py"}, (*build).addPython},
	{"node", []string{"handler.js", "handler.mjs", "handler.cjs"}, (*build).addNode},
	{"go", []string{"handler.go", "go.mod"}, (*build).addGo},
}

// templateNamed also takes the names of OpenFaaS's templates that have the same handlers.
func templateNamed(name string) (template, error) {
	short := name
	switch {
	case strings.HasPrefix(name, "python3-http"):
		short = "python"
	case strings.TrimRight(name, "0123456789") == "node":
		short = "node"
	case name == "golang-middleware":
		short = "go"
	}
	if i := slices.IndexFunc(templates, func(t template) bool { return t.name == short }); i >= 0 {
		return templates[i], nil
	}
	return template{}, fmt.Errorf("there is no template %.40q: choose python, node or go", name)
}

// handlerIn returns the name of the file that makes a folder the template's, or "".
func (t template) handlerIn(dir string) string {
	for _, name := range t.handlers {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			return name
		}
	}
	return ""
}

// A source is a folder with a handler.
type source struct {
	dir, shown string
	name       string // of its image, by default
	template   template
}

// findSource unpacks an example into scratch. A folder of the same name comes first.
func findSource(word, templateName, scratch string) (s source, err error) {
	candidates := templates
	if templateName != "" {
		t, err := templateNamed(templateName)
		if err != nil {
			return s, err
		}
		candidates = []template{t}
	}
	s.shown = filepath.Clean(word)
	dir := s.shown
	if info, err := os.Stat(word); errors.Is(err, fs.ErrNotExist) {
		if dir, err = unpackExample(s.shown, scratch); err != nil {
			return s, err
		}
	} else if err != nil {
		return s, err
	} else if !info.IsDir() {
		return s, fmt.Errorf("%s is a file: name the folder that has the handler, such as %s", word, filepath.Dir(word))
	}
	if _, err := os.ReadDir(dir); err != nil {
		return s, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return s, err
	}
	below, err := s.chooseTemplate(dir, candidates)
	if err != nil {
		return s, err
	}
	s.shown, s.name = filepath.Join(s.shown, below), nameOfFolder(dir)
	if below != "" && isPolyglot(dir) {
		s.name = nameOfFolder(filepath.Join(dir, below))
	}
	s.dir, err = realPath(filepath.Join(dir, below))
	return s, err
}

// isPolyglot reports whether a function has folders for several languages, whose images need a name each.
func isPolyglot(dir string) bool {
	languages := 0
	for _, t := range templates {
		if t.handlerIn(filepath.Join(dir, t.name)) != "" {
			languages++
		}
	}
	return languages > 1
}

// chooseTemplate returns where below dir the handler is: a function may have a folder for each language.
func (s *source) chooseTemplate(dir string, candidates []template) (below string, err error) {
	var found, wanted []string
	for _, t := range candidates {
		if handler := t.handlerIn(dir); handler != "" {
			s.template, found = t, append(found, handler)
		}
		wanted = append(wanted, t.handlers[0])
	}
	if len(found) > 1 {
		return "", fmt.Errorf("%s has %s: choose a language with --template", s.shown, strings.Join(found, " and "))
	} else if len(found) == 1 {
		return "", nil
	}
	for _, t := range candidates {
		if t.handlerIn(filepath.Join(dir, t.name)) != "" {
			s.template = t
			return t.name, nil
		}
	}
	return "", fmt.Errorf("%s has no %s: name a function's folder; `reprise build --help` shows what goes in one", s.shown, strings.Join(wanted, " or "))
}

// Examples returns the names of the functions that Build has built in.
func Examples() (names []string) {
	dirs, _ := functions.Sources.ReadDir(".")
	for _, dir := range dirs {
		if dir.Name() != "templates" {
			names = append(names, dir.Name())
		}
	}
	return names
}

// unpackExample takes NAME, or NAME/LANGUAGE.
func unpackExample(name, scratch string) (string, error) {
	first, _, _ := strings.Cut(name, "/")
	if info, err := fs.Stat(functions.Sources, name); err != nil || !info.IsDir() || !slices.Contains(Examples(), first) {
		return "", fmt.Errorf("%s is neither a folder nor an example (%s)", name, strings.Join(Examples(), ", "))
	}
	root := filepath.Join(scratch, "examples")
	return filepath.Join(root, name), os.CopyFS(root, functions.Sources)
}

// nameOfFolder calls matrix/go matrix-go.
func nameOfFolder(dir string) string {
	name := filepath.Base(dir)
	if slices.ContainsFunc(templates, func(t template) bool { return t.name == name }) {
		name = filepath.Base(filepath.Dir(dir)) + "-" + name
	}
	return label(name)
}

// FunctionName returns a name under which an image can be deployed.
func FunctionName(image string) string {
	repository, _, _ := splitName(image)
	return label(repository[strings.LastIndexByte(repository, '/')+1:])
}

// label makes a DNS label of any text.
func label(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	joined := strings.Join(words, "-")
	return cmp.Or(strings.TrimRight(joined[:min(len(joined), 63)], "-"), "function")
}

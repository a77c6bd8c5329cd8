package imagebuild

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/reprise-faas/reprise/internal/faas"
)

const (
	// sampleImport is the package that the template imports, until a function's takes its place.
	sampleImport = "github.com/reprise-faas/reprise/functions/templates/go/function"
	mainPackage  = "reprise-template"
)

// addGo compiles the template as a package of the function's own module, so that its go.mod, vendor folder
// and workspace all apply. The compiler sees that package through an overlay: the folder is not written to.
// The program keeps its symbols and DWARF, for debugging, and names no folder of this machine.
func (b *build) addGo(ctx context.Context) error {
	if _, err := exec.LookPath("go"); err != nil {
		return errors.New("this machine has no go to compile with: install Go 1.22 or later, and put it in PATH")
	}
	g := goTool{dir: b.dir, scratch: b.scratch, overlay: map[string]string{}}
	described, err := g.run(ctx, "env", "GOMOD", "GOVERSION")
	if err != nil {
		return err
	}
	if module, version, _ := strings.Cut(described, "\n"); module == os.DevNull || module == "" {
		version, _, _ = strings.Cut(strings.TrimPrefix(version, "go"), " ")
		version, _, _ = strings.Cut(version, "-")
		if err := g.pretend("go.mod", "module handler/function\n\ngo "+version+"\n"); err != nil {
			return err
		}
	}
	described, err = g.run(ctx, "list", "-f", "{{.Name}} {{.ImportPath}}", ".")
	if err != nil {
		return b.goError(err)
	}
	name, importPath, _ := strings.Cut(described, " ")
	if name == "main" {
		return fmt.Errorf("%s is package main, which the template cannot import: make it package function, with func Handle(w http.ResponseWriter, r *http.Request)", b.shown)
	}
	main := strings.Replace(templateFile("go/main.go"), sampleImport, importPath, 1)
	if err := g.pretend(mainPackage+"/main.go", main); err != nil {
		return err
	}
	program := filepath.Join(b.scratch, "handler")
	if _, err := g.run(ctx, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s=false -w=false", "-o", program, "./"+mainPackage); err != nil {
		return b.goError(err)
	}
	b.code.copy(appHome+"/handler", program, nil)
	b.image.Entrypoint = []string{appHome + "/handler"}
	b.code.write(path.Join(faas.GoSourceFolder, importPath, mainPackage, "main.go"), main)
	return b.addGoSources(ctx, g)
}

// addGoSources puts the user's own files where a supervisor looks for the names that -trimpath gives them.
// Those are the files of the main modules, and of modules that are replaced by a folder.
func (b *build) addGoSources(ctx context.Context, g goTool) error {
	described, err := g.run(ctx, "list", "-deps", "-json=Dir,ImportPath,Module,GoFiles,SFiles", ".")
	if err != nil {
		return b.goError(err)
	}
	type module struct {
		Path, Version string
		Main          bool
		Replace       *module
	}
	for packages := json.NewDecoder(strings.NewReader(described)); packages.More(); {
		var p struct {
			Dir, ImportPath string
			Module          module
			GoFiles, SFiles []string
		}
		if err := packages.Decode(&p); err != nil {
			return err
		}
		folder := p.ImportPath
		if m := p.Module; m.Replace != nil && m.Replace.Version == "" {
			folder = m.Path + "@" + m.Version + strings.TrimPrefix(p.ImportPath, m.Path)
		} else if !m.Main {
			continue
		}
		for _, name := range append(p.GoFiles, p.SFiles...) {
			b.code.copy(path.Join(faas.GoSourceFolder, folder, name), filepath.Join(p.Dir, name), nil)
		}
	}
	return nil
}

func (b *build) goError(err error) error {
	var remedy string
	switch text := err.Error(); {
	case strings.Contains(text, "function.Handle"):
		remedy = "\nthe package must have func Handle(w http.ResponseWriter, r *http.Request)"
	case strings.Contains(text, "no required module"), strings.Contains(text, "missing go.sum"):
		remedy = "\nrun `go mod tidy` there, after `go mod init handler/function` if it has no go.mod"
	}
	return fmt.Errorf("%s does not compile:\n%w%s", b.shown, err, remedy)
}

// A goTool runs the go command in a function's folder.
type goTool struct {
	dir, scratch string
	overlay      map[string]string
}

// pretend makes the go command see a file in the folder.
func (g goTool) pretend(name, text string) error {
	real := filepath.Join(g.scratch, filepath.Base(name)+".overlay")
	g.overlay[filepath.Join(g.dir, name)] = real
	overlay, _ := json.Marshal(map[string]any{"Replace": g.overlay})
	return errors.Join(os.WriteFile(real, []byte(text), 0o600), os.WriteFile(g.overlayFile(), overlay, 0o600))
}

func (g goTool) overlayFile() string { return filepath.Join(g.scratch, "overlay.json") }

func (g goTool) run(ctx context.Context, verb string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", verb)
	if len(g.overlay) > 0 {
		cmd.Args = append(cmd.Args, "-overlay", g.overlayFile())
	}
	cmd.Args = append(cmd.Args, args...)
	cmd.Dir = g.dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+runtime.GOARCH)
	result, err := output(cmd)
	return strings.TrimRight(string(result), "\n"), err
}

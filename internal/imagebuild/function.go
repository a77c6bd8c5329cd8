package imagebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/reprise-faas/reprise/functions"
	"github.com/reprise-faas/reprise/internal/faas"
)

// functionDir is where a function's own files are in its image, as in OpenFaaS's templates.
const functionDir = appHome + "/function"

// A Function is a handler to build an image of. Only Source, and Home or Output, are required.
type Function struct {
	Source   string // a folder, or the name of an example
	Template string // python, node or go; by the folder's files unless set
	Name     string // NAME or NAME:TAG; the folder's unless set
	Output   string // the archive to write; where Find looks unless set
	Home     string // the data folder, which keeps the layers that builds share
	// Adapt may change how the image starts, and add programs and files for that.
	Adapt func(*Image)
}

// Built describes an archive.
type Built struct {
	Name     string `json:"name"`
	Template string `json:"template"`
	Path     string `json:"file"`
	Size     int64  `json:"size"`
}

// A build is one function on its way into an image.
type build struct {
	dir     string // the function's real path
	shown   string // dir, as the user named it
	scratch string

	runtime  *layer // the same for every function of a template
	packages *layer // changes less often than the code
	code     *layer
	image    Image
}

// Build writes the function's image. It leaves either a whole archive or none.
func (f Function) Build(ctx context.Context) (Built, error) {
	if runtime.GOOS != "linux" {
		return Built{}, errors.New("an image is made from this machine's own programs, so build needs Linux")
	}
	scratch, err := os.MkdirTemp("", "reprise-build-")
	if err != nil {
		return Built{}, err
	}
	defer os.RemoveAll(scratch)

	src, err := findSource(f.Source, f.Template, scratch)
	if err != nil {
		return Built{}, err
	}
	built := Built{Name: cmp.Or(f.Name, src.name), Template: src.template.name}
	if built.Path, err = f.archivePath(built.Name); err != nil {
		return Built{}, err
	}
	b := build{
		dir: src.dir, shown: src.shown, scratch: scratch,
		runtime: newLayer(), packages: newLayer(), code: newLayer(),
		image: Image{Name: built.Name, User: AppUser, WorkingDir: appHome, Env: []string{"HOME=" + appHome, "SSL_CERT_FILE=" + certificates}},
	}
	b.runtime.addSystemFiles()
	b.runtime.addSystemData()
	b.code.copy(functionDir, b.dir, b.leftOut(built.Path, f.Home))
	if b.code.err != nil {
		return Built{}, b.code.err
	}
	if err := src.template.add(&b, ctx); err != nil {
		return Built{}, err
	}
	if f.Adapt != nil {
		f.Adapt(&b.image)
		b.image.addFiles(b.code)
	}
	for _, l := range []*layer{b.runtime, b.packages, b.code} {
		l.addLibraries()
	}
	b.packages.subtract(b.runtime)
	b.code.subtract(b.runtime)

	if err := b.image.writeArchive(built.Path, []*layer{b.runtime, b.packages}, b.code, openCache(f.Home)); err != nil {
		return Built{}, err
	}
	info, err := os.Stat(built.Path)
	if err != nil {
		return Built{}, err
	}
	built.Size = info.Size()
	return built, nil
}

func (f Function) archivePath(name string) (string, error) {
	path, err := PathOf(f.Home, name)
	switch {
	case err != nil:
		return "", err
	case f.Output != "":
		return f.outputPath()
	case f.Home == "":
		return "", errors.New("there is no data folder for the image: set REPRISE_HOME, or name a file with -o")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", fmt.Errorf("%w: set REPRISE_HOME to a folder of your own, or name a file with -o", err)
	}
	return filepath.Abs(path)
}

// outputPath lets an archive take the place only of an empty file, or of another that we wrote.
func (f Function) outputPath() (string, error) {
	if info, err := os.Lstat(f.Output); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isArchive(f.Output)) {
		return "", fmt.Errorf("%s exists, and is not an image's archive: name a new file, or remove it", f.Output)
	}
	if _, err := os.Stat(filepath.Dir(f.Output)); err != nil {
		return "", fmt.Errorf("cannot write %s: %w", f.Output, errors.Unwrap(err))
	}
	return filepath.Abs(f.Output)
}

func isArchive(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	first, _ := io.ReadAll(io.LimitReader(f, int64(len(layoutFile))+1))
	return string(first) == layoutFile+"\x00"
}

// leftOut passes over what is not the function's code: history, caches, packages (which have their own
// layer), and our own output.
func (b *build) leftOut(output, home string) filter {
	output, _ = realPath(output)
	if home != "" {
		home, _ = realPath(home)
	}
	return func(relative string) bool {
		path := filepath.Join(b.dir, relative)
		switch filepath.Base(relative) {
		case ".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".tox":
			return true
		}
		return relative == "node_modules" || path == output || path == home || isVirtualEnv(path) ||
			strings.HasSuffix(path, ".tar") && isArchive(path)
	}
}

// templateFile returns a file of functions/templates.
func templateFile(name string) string {
	text, err := functions.Sources.ReadFile("templates/" + name)
	if err != nil {
		panic(err) // it is embedded
	}
	return string(text)
}

// addRestoreHook adds the files with which a template reseeds a restored copy, and so can ask for snapshots.
func (b *build) addRestoreHook(files ...string) {
	if runtime.GOARCH != "amd64" { // nothing else is recorded
		return
	}
	for _, name := range files {
		b.code.write(appHome+"/"+filepath.Base(name), templateFile(name))
	}
	b.image.Env = append(b.image.Env, faas.SnapshotVariable+"=true")
}

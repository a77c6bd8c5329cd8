package e2etest

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Toolchain is a C compiler and its flags.
type Toolchain struct {
	Name     string
	Compiler string
	Flags    []string
}

// The ways in which C fixtures are built.
var (
	Glibc         = Toolchain{"glibc", "gcc", nil}
	GlibcStatic   = Toolchain{"glibc-static", "gcc", []string{"-static"}}
	GlibcStripped = Toolchain{"glibc-static-stripped", "gcc", []string{"-static", "-s"}}
	Musl          = Toolchain{"musl", "musl-gcc", nil}
	MuslStatic    = Toolchain{"musl-static", "musl-gcc", []string{"-static"}}
	MuslStripped  = Toolchain{"musl-static-stripped", "musl-gcc", []string{"-static", "-s"}}
)

// C compiles a source file, and returns the path of a program that all tests share.
func C(t testing.TB, with Toolchain, source string, flags ...string) string {
	t.Helper()
	args := slices.Concat([]string{"-O1", "-D_GNU_SOURCE", "-pthread", source}, with.Flags, flags)
	return build(t, source, Need(t, with.Compiler), nil, args)
}

// Go compiles a package's folder or one file, and returns the path of a program that all tests share.
func Go(t testing.TB, source string, flags ...string) string {
	t.Helper()
	source, err := filepath.Abs(source)
	if err != nil {
		t.Fatal(err)
	}
	return build(t, source, "go", []string{"build", "-buildvcs=false"}, append(slices.Clone(flags), source))
}

// builds maps a compiler's command line to the function that runs it once.
var builds sync.Map

// build runs "compiler verb... -o OUTPUT args...".
func build(t testing.TB, source, compiler string, verb, args []string) string {
	t.Helper()
	if scratch == "" {
		t.Fatal("TestMain must call e2etest.Main")
	}
	once, _ := builds.LoadOrStore(fmt.Sprint(compiler, args), sync.OnceValues(func() (string, error) {
		dir, err := os.MkdirTemp(scratch, "build-")
		if err != nil {
			return "", err
		}
		output := filepath.Join(dir, strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)))
		cmd := exec.Command(compiler, slices.Concat(verb, []string{"-o", output}, args)...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
		return output, os.Chmod(dir, 0o755)
	}))
	output, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return output
}

//go:embed testdata/deny.c
var denySource []byte

var writeDenySource = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "deny.c")
	return path, os.WriteFile(path, denySource, 0o644)
})

// denier returns a launcher that runs its arguments without the optional kernel features.
func denier(t testing.TB) string {
	t.Helper()
	source, err := writeDenySource()
	if err != nil {
		t.Fatal(err)
	}
	return C(t, Glibc, source)
}

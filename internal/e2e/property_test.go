//go:build linux && amd64

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// Calls are drawn from themes, so that the calls of one program tend to concern each other.
var (
	fileCalls   = strings.Fields("open dup close read readv pread write writev pwrite sendfile lseek ftruncate fstat unlink rename")
	socketCalls = strings.Fields("pipe socketpair eventfd read write send recvmsg shutdown getsockopt fionread poll epoll")
	memoryCalls = strings.Fields("mmap mmap-file munmap mremap mprotect madvise load load store store")
	signalCalls = strings.Fields("sigaction sigprocmask raise sigqueue sigpending sigtimedwait sigaltstack")

	themes = [][]string{
		fileCalls, socketCalls, memoryCalls, signalCalls,
		slices.Concat(memoryCalls, strings.Fields("open pwrite write pread ftruncate")),
		slices.Concat(fileCalls, socketCalls, memoryCalls, signalCalls),
	}
)

// prelude gives the first calls something to work on: two files and a pair of sockets.
const prelude = "open 0 0 0\nopen 1 1 0\nwrite 0 80000 1\nsocketpair 2 0 0\n"

// programs generates input for testdata/interpreter.c.
func programs() *rapid.Generator[string] {
	operand := rapid.IntRange(0, 400000)
	return rapid.Custom(func(t *rapid.T) string {
		names := rapid.SampledFrom(rapid.SampledFrom(themes).Draw(t, "theme"))
		call := rapid.Custom(func(t *rapid.T) string {
			return fmt.Sprintln(names.Draw(t, "name"), rapid.IntRange(0, 4).Draw(t, "a"), operand.Draw(t, "b"), operand.Draw(t, "c"))
		})
		// Slices are short on average, so a long program that can still shrink is a slice of slices.
		return prelude + strings.Join(slices.Concat(rapid.SliceOfN(rapid.SliceOf(call), 8, 16).Draw(t, "calls")...), "")
	})
}

func TestRandomCalls(t *testing.T) {
	checks := "60"
	if e2etest.Long() {
		checks = "1000"
	}
	setDefaults(t, map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true", "rapid.shrinktime": "10s"})
	t.Parallel()
	interpreter := e2etest.C(t, e2etest.Glibc, "testdata/interpreter.c")
	for _, mode := range []string{"alone", "accompanied"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(rt *rapid.T) {
				program := programs().Draw(rt, "program")
				scratch := e2etest.Dir(t)
				defer os.RemoveAll(scratch)
				afresh := func(name string) e2etest.Command {
					dir := filepath.Join(scratch, name)
					must(t, os.Mkdir(dir, 0o755))
					return e2etest.Command{Args: []string{interpreter, mode}, Dir: dir, Stdin: strings.NewReader(program)}
				}
				native := afresh("native").Run(t)
				if native.Status != 0 || strings.Count(native.Stdout, "\n") != strings.Count(program, "\n") {
					rt.Fatalf("the interpreter is wrong: %v", native)
				}
				dir := filepath.Join(scratch, "recording")
				recorded := afresh("recorded").Recorded(t, dir).Run(t)
				checkTransparent(rt, native, recorded)
				checkSame(rt, recorded, e2etest.Replay(t, dir))
			})
		})
	}
}

// setDefaults sets the flags that the command line has not.
func setDefaults(t *testing.T, values map[string]string) {
	t.Helper()
	flag.Visit(func(f *flag.Flag) { delete(values, f.Name) })
	for name, value := range values {
		must(t, flag.Set(name, value))
	}
}

//go:build linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestGuestSeesItself(t *testing.T) {
	checkWith(t, "self.c", []scenario{
		{name: "exe"},
		{name: "cmdline"},
		{name: "environ"},
		{name: "comm"},
		{name: "auxv"},
		{name: "descriptors"},
		{name: "close_all"},
		{name: "no_descriptor_left"},
		{name: "no_writable_code"},
	}, e2etest.Glibc, e2etest.MuslStatic)
}

func TestBadArguments(t *testing.T) {
	checkWith(t, "self.c", []scenario{
		{name: "bad_pointers"},
		{name: "bad_pointers_with_thread"},
		{name: "advice"},
		{name: "unknown_calls"},
	}, e2etest.Glibc)
}

func TestOtherNamesForStdout(t *testing.T) {
	checkWith(t, "self.c", []scenario{{name: "other_names_for_stdout"}}, e2etest.Glibc)
}

func TestStdinPassesThrough(t *testing.T) {
	t.Parallel()
	input := strings.Repeat("more than a pipe holds\n", 20000)
	dir, recorded := e2etest.Command{Args: []string{"cat"}, Stdin: strings.NewReader(input)}.Record(t)
	checkTransparent(t, e2etest.Result{Stdout: input}, recorded)
	checkReplay(t, e2etest.Command{}, dir, recorded)
}

func TestInheritedDescriptors(t *testing.T) {
	t.Parallel()
	in, out := fileWith(t, "inherited\n"), fileWith(t, "")
	cmd := e2etest.Cmd("sh", "-c", `read word <&3; echo "$word" >&6; echo "$word"; ls /proc/self/fd`)
	cmd.Files = []*os.File{in, nil, nil, out}
	dir, recorded := cmd.Record(t)
	checkTransparent(t, e2etest.Result{Stdout: "inherited\n0\n1\n2\n3\n4\n6\n"}, recorded)
	if got := readFile(t, out.Name()); got != "inherited\n" {
		t.Errorf("descriptor 6 got %q", got)
	}
	checkReplay(t, e2etest.Command{}, dir, recorded)
}

// Between two files cat uses copy_file_range, so its output never is in its memory.
func TestCatFromFileToFile(t *testing.T) {
	t.Parallel()
	content := strings.Repeat("copied by the kernel\n", 20000)
	in, out := fileWith(t, content), fileWith(t, "")
	dir, recorded := e2etest.Command{Args: []string{"cat", in.Name()}, Stdout: out}.Record(t)
	recorded.Stdout = readFile(t, out.Name())
	checkTransparent(t, e2etest.Result{Stdout: content}, recorded)
	must(t, os.Remove(in.Name()))
	checkReplay(t, e2etest.Command{}, dir, recorded)
}

func fileWith(t *testing.T, content string) *os.File {
	t.Helper()
	path := filepath.Join(e2etest.Dir(t), "file")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

//go:build linux && amd64

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestMemoryLimit(t *testing.T) {
	t.Parallel()
	dir, recorded := glibc("input.c").command(t, "hungry").Record(t)
	checkRefusal(t, e2etest.Replay(t, dir, "--memory", "64MiB"), "--memory")
	checkSame(t, recorded, e2etest.Replay(t, dir, "--memory", "512MiB"))
}

func TestReplayTouchesNothing(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go greetInOrder(listener)
	cmd := glibc("input.c").command(t, "meddle", fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	victim := filepath.Join(cmd.Dir, "victim")
	must(t, os.WriteFile(victim, nil, 0o644))
	dir, recorded := cmd.Record(t)
	checkTransparent(t, e2etest.Result{Stdout: "caller 1\n"}, recorded)

	must(t, os.Remove(filepath.Join(cmd.Dir, "created")))
	must(t, os.Remove(filepath.Join(cmd.Dir, "folder")))
	must(t, os.WriteFile(victim, nil, 0o644))
	cmd.Env = []string{"TMPDIR=" + cmd.Dir, "REPRISE_HOME=" + cmd.Dir}
	checkReplay(t, cmd, dir, recorded)

	if entries, err := os.ReadDir(cmd.Dir); err != nil || len(entries) != 1 || entries[0].Name() != "victim" {
		t.Errorf("after the replay the folder has %v, %v", entries, err)
	}
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer conn.Close()
	if greeting, err := io.ReadAll(conn); err != nil || string(greeting) != "caller 2" {
		t.Errorf("the next caller after the replay got %q, %v", greeting, err)
	}
}

func greetInOrder(listener net.Listener) {
	for n := 1; ; n++ {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, "caller ", n)
		conn.Close()
	}
}

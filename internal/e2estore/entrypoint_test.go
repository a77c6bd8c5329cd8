//go:build linux && amd64

package e2estore

import (
	"os"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func asFirstProcess(t *testing.T) []string {
	e2etest.NeedRoot(t)
	return []string{e2etest.Need(t, "unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"}
}

func TestEntrypointReapsOrphans(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.launcher = asFirstProcess(t)
	const script = `orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.1; done; exit 7`
	if r := s.try("record", "--", "sh", "-c", script); r.Status != 7 {
		t.Errorf("got %v", r)
	}
}

// The kernel drops the signals with which the stub would end a container's first process.
func TestFirstProcessDiesAsItWouldUnrecorded(t *testing.T) {
	t.Parallel()
	python := e2etest.Need(t, e2etest.Python)
	for name, code := range map[string]string{
		"ignores a fault that is only sent": "os.kill(1, 4); os.kill(1, 31); os.kill(1, 11); print(len(ssl.RAND_bytes(8)))",
		"dies of a real one":                "ctypes.string_at(0)",
		"dies of an abort":                  "os.abort()",
	} {
		t.Run(name, func(t *testing.T) {
			c := e2etest.Cmd(append(asFirstProcess(t), python, "-c", "import ctypes, os, ssl; "+code)...)
			native := c.Run(t)
			if _, r := c.Record(t); r.Status != native.Status || r.Stdout != native.Stdout {
				t.Errorf("natively %v, but recorded %v", native, r)
			}
		})
	}
}

func TestEntrypointWithNoWritableHome(t *testing.T) {
	t.Parallel()
	e2etest.NeedRoot(t)
	temporary := e2etest.Dir(t)
	must(t, os.Chmod(temporary, 0o777))
	user := e2etest.Command{AsNobody: true, Env: []string{"HOME=/", "XDG_DATA_HOME=", "REPRISE_HOME=", "TMPDIR=" + temporary}}
	r := user.Reprise(t, "record", "--", "od", "-N8", "-x", "/dev/urandom").Run(t)
	if r.Status != 0 || !strings.Contains(r.Stderr, "recordings go to "+temporary) {
		t.Fatalf("record: %v", r)
	}
	words := strings.Fields(r.Stderr)
	if again := user.Reprise(t, "replay", words[len(words)-1]).Run(t); again.Status != 0 || again.Stdout != r.Stdout {
		t.Errorf("recorded %v, replayed %v", r, again)
	}
}

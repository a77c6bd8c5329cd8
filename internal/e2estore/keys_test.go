//go:build linux && amd64

package e2estore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// save writes a file that only its owner may read.
func (s *site) save(content string) (path string) {
	path = filepath.Join(e2etest.Dir(s), "file")
	must(s, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// recordOne makes a whole recording of one call.
func (s *site) recordOne() call {
	s.Helper()
	f := s.record(goEcho)
	c := f.echo()
	f.stopClean()
	return c
}

func TestNodeRecordsAndCannotRead(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(s *site) {
		nodeKeys := s.save(s.run("keys", "node", "edge"))
		node := s.elsewhere().with("REPRISE_KEYS=" + nodeKeys)
		f := node.record(goEcho)
		l := startLoad(s, 1, 10*time.Millisecond, f.echo)
		s.awaitRecording(l)
		f.killSupervisor(0) // its heir has to go on with a chain that it cannot decrypt
		s.awaitRecording(l)
		calls := l.stop()
		f.stop()

		if r := node.try("ls"); r.Stdout != "" || !strings.Contains(r.Stderr, "no decryption key") {
			s.Errorf("ls on the node: %v", r)
		}
		node.refuses([]string{"show", calls[0].id}, "no decryption key")
		node.refuses([]string{"replay", calls[0].id}, "no decryption key")
		node.verify()
		s.elsewhere().with("REPRISE_KEYS=" + s.save(s.run("keys", "public"))).verify()
		for _, stretch := range s.checkAccounted(calls, supervisorDied) {
			s.checkReplays(stretch, 1)
		}
	})
}

func TestKeysByCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s = s.with("REPRISE_KEYS_COMMAND=cat " + s.save(s.run("keys", "new")))
	calls := []call{s.recordOne()}
	s.checkAllRecorded(calls)
	s.checkReplays(calls, 1)
	s.verify()
	if files := filesUnder(filepath.Join(s.home, "keys")); len(files) > 0 {
		t.Errorf("keys were written: %q", files)
	}
	s.with("REPRISE_KEYS_COMMAND=exit 7").refuses([]string{"replay", calls[0].id}, "status 7")
	s.with("REPRISE_KEYS_COMMAND=cat " + s.save(s.run("keys", "new"))).refuses([]string{"replay", calls[0].id})
}

// A secret manager that is down is one more outage.
func TestKeysComeLate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	keys := s.save(s.run("keys", "new"))
	s = s.with("REPRISE_KEYS_COMMAND=cat " + keys + ".late")
	f := s.record(goEcho)
	l := startLoad(s, 1, 10*time.Millisecond, f.echo)
	l.await(20)
	must(t, os.Rename(keys, keys+".late"))
	s.awaitRecording(l)
	calls := l.stop()
	f.stop()
	for _, stretch := range s.checkAccounted(calls, "keys") {
		s.checkReplays(stretch, 2)
	}
}

func TestRotation(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	calls := []call{s.recordOne()}
	old, err := os.ReadFile(s.keysFile())
	must(t, err)
	f := s.record(goEcho)
	calls = append(calls, f.echo())
	s.run("keys", "rotate")
	calls = append(calls, f.echo(), s.recordOne())
	f.stopClean()

	s.checkAllRecorded(calls)
	s.checkReplays(calls, len(calls))
	s.verify()
	stale := s.elsewhere().with("REPRISE_KEYS=" + s.save(string(old)))
	stale.checkReplays(calls[:1], 1)
	stale.refuses([]string{"replay", calls[3].id}, "key")
}

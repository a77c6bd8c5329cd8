//go:build linux && amd64

package e2estore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// newSmallSite returns a site whose data folder is on a small file system. That is mounted in a
// namespace which ends with the test, and which each of the site's commands enters.
func newSmallSite(t *testing.T) *site {
	dir := e2etest.Dir(t)
	unshare := []string{e2etest.Need(t, "unshare"), "--mount"}
	enter := []string{e2etest.Need(t, "nsenter"), "--mount"}
	if os.Geteuid() != 0 {
		unshare, enter = append(unshare, "--map-root-user"), append(enter, "--user", "--preserve-credentials")
	}
	const mount = `mount -t tmpfs -o size=256m tmpfs "$0"`
	if r := e2etest.Cmd(append(unshare, "sh", "-c", mount, dir)...).Run(t); r.Status != 0 {
		e2etest.Lacks(t, "a mount namespace: "+r.Stderr)
	}
	holder := e2etest.Command{Args: append(unshare, "sh", "-c", mount+" && echo && exec sleep 1h", dir), Timeout: time.Hour}.Start(t)
	holder.Line()
	s := siteIn(t, dir)
	s.launcher = append(enter, "--target", strconv.Itoa(holder.Pid()))
	s.disk = fmt.Sprintf("/proc/%d/root%s", holder.Pid(), dir)
	return s
}

// fillDisk takes all the free space, and whatever is freed later, until free is called.
func (s *site) fillDisk() (free func()) {
	filler, err := os.Create(filepath.Join(s.disk, "filler"))
	must(s, err)
	block := make([]byte, 1<<20)
	fill := func() (err error) {
		for err == nil {
			_, err = filler.Write(block)
		}
		return err
	}
	if err := fill(); !errors.Is(err, syscall.ENOSPC) {
		s.Fatal(err)
	}
	filling := startLoad(s, 1, time.Millisecond, func() call { _ = fill(); return call{} })
	return func() {
		filling.halt()
		must(s, errors.Join(filler.Close(), os.Remove(filler.Name())))
	}
}

func TestDiskFull(t *testing.T) {
	t.Parallel()
	for name, when := range map[string]span{"start": {fromStart: true}, "middle": {}, "end": {toEnd: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inEachLanguage(t, "go", func(t *testing.T, echo program) {
				inBothStores(t, newSmallSite, func(s *site) { checkDiskFull(s, echo, when) })
			})
		})
	}
}

func checkDiskFull(s *site, echo program, when span) {
	var free func()
	if when.fromStart {
		free = s.fillDisk()
	}
	f := s.record(echo)
	l := startLoad(s, 4, 10*time.Millisecond, f.echo)
	if !when.fromStart {
		s.awaitRecording(l)
		free = s.fillDisk()
	}
	await(s, "record to tell of the full disk", func() bool { return strings.Contains(f.reaper.Stderr(), "no space left") })
	l.await(100)
	if !when.fromStart {
		await(s, "the gap to be listed while the disk is full", func() bool {
			gaps := s.gaps()
			return len(gaps) > 0 && strings.Contains(gaps[0].Reason, "no space left")
		})
	}
	if !when.toEnd {
		free()
		s.awaitRecording(l)
	}
	calls := l.stop()
	if recorded := f.stop(); recorded.Status != 0 {
		s.Errorf("record: %v", recorded)
	}
	if when.toEnd {
		free()
	}

	stretches := s.checkAccounted(calls, "no space left")
	if len(s.gaps()) == 0 || len(stretches) == 0 {
		s.Error("want both a gap and recorded calls")
	}
	for _, stretch := range stretches {
		s.checkReplays(stretch, scaled(2, 10))
	}
	s.verify()
}

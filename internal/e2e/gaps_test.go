//go:build linux && amd64

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// checkResumed checks that a replay names a gap's reason, and gives the answers around the gap.
func checkResumed(t *testing.T, dir, reason string, answers ...string) {
	t.Helper()
	replayed := e2etest.Replay(t, dir)
	checkRefusal(t, replayed, "incomplete", "gap", reason)
	for _, answer := range answers {
		if !strings.Contains(replayed.Stdout, answer+"\n") {
			t.Errorf("the replay lacks %q: %v", answer, replayed)
		}
	}
}

func TestUnrecordableCalls(t *testing.T) {
	t.Parallel()
	for order, reason := range map[string]string{
		"unknown-ioctl":     "ioctl 0x40305828",
		"unrecordable-call": "vmsplice",
	} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			p := startPuppet(t, e2etest.Dir(t))
			before := p.order("thread")
			p.order(order)
			p.awaitResumption()
			after := p.order("after")
			if recorded := p.finish(); !strings.Contains(recorded.Stderr, reason) {
				t.Errorf("record does not tell of the gap: %v", recorded)
			}
			checkResumed(t, p.dir, reason, before, after)
		})
	}
}

func TestGapJustBeforeTheEnd(t *testing.T) {
	t.Parallel()
	cmd := puppetCommand(t)
	cmd.Stdin = strings.NewReader("unknown-ioctl\n")
	dir, recorded := cmd.Record(t)
	if recorded.Status != 0 {
		t.Fatal(recorded)
	}
	checkResumed(t, dir, "ioctl", "ready")
}

// The recorder needs a descriptor to store a file, and can raise only the soft limit to get one.
func TestHardDescriptorLimit(t *testing.T) {
	t.Parallel()
	cmd := glibc("self.c").command(t, "no_descriptor_left_at_hard_limit")
	dir, recorded := cmd.Record(t)
	checkTransparent(t, cmd.Run(t), recorded)
	checkResumed(t, dir, "descriptor")
}

func TestSupervisorStopped(t *testing.T) {
	t.Parallel()
	p := startPuppet(t, e2etest.Dir(t))
	before := p.order("thread")
	p.Signal(unix.SIGSTOP)
	p.order("flood")
	p.order("meanwhile")
	p.Signal(unix.SIGCONT)
	p.awaitResumption()
	after := p.order("after")
	p.finish()
	checkResumed(t, p.dir, "supervisor", before, after)
}

func TestSupervisorKilled(t *testing.T) {
	t.Parallel()
	p := startPuppet(t, e2etest.Dir(t))
	before := p.order("thread")
	p.awaitStored(before)
	await(t, "a standby", func() bool { return len(children(t, p.Pid())) > 1 })
	p.Signal(unix.SIGKILL)
	p.order("flood")
	p.awaitResumption()
	after := p.order("after")
	p.orders.Close()
	if recorded := p.Wait(); !strings.Contains(recorded.Stderr, "obey is done") {
		t.Fatalf("the guest did not reach its end: %v", recorded)
	}
	await(t, "the standby to complete the recording", func() bool {
		return e2etest.Reprise(t, "show", p.dir).Status == 0
	})
	checkResumed(t, p.dir, "supervisor", before, after)
}

func children(t *testing.T, pid int) (pids []int) {
	t.Helper()
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	must(t, err)
	for _, list := range lists {
		content, _ := os.ReadFile(list) // the thread may have ended
		for word := range strings.FieldsSeq(string(content)) {
			child, _ := strconv.Atoi(word)
			pids = append(pids, child)
		}
	}
	return pids
}

func TestDiskFull(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	filler := filepath.Join(disk, "filler")
	must(t, os.WriteFile(filler, make([]byte, 16<<20), 0o644))
	p := startPuppet(t, disk)
	before := p.order("thread")
	p.awaitStored(before)
	p.order("flood")
	await(t, "the disk to fill", func() bool {
		var status unix.Statfs_t
		must(t, unix.Statfs(disk, &status))
		return status.Bavail*uint64(status.Bsize) < 2<<20
	})
	p.order("flood")
	p.order("meanwhile")
	must(t, os.Remove(filler))
	p.awaitResumption()
	after := p.order("after")
	p.finish()
	checkResumed(t, p.dir, "space", before, after)
}

func TestDiskStaysFull(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	p := startPuppet(t, disk)
	if err := os.WriteFile(filepath.Join(disk, "filler"), make([]byte, 32<<20), 0o644); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	p.order("flood")
	if recorded := p.finish(); !strings.Contains(recorded.Stderr, "space") {
		t.Errorf("record does not tell of the full disk: %v", recorded)
	}
	checkRefusal(t, e2etest.Replay(t, p.dir))
}

// smallDisk returns a file system of 24 MiB. It is mounted in a namespace that ends with the test,
// and is reached through the root of the process that holds that.
func smallDisk(t *testing.T) string {
	t.Helper()
	dir := e2etest.Dir(t)
	args := []string{e2etest.Need(t, "unshare"), "--mount"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	const mount = `mount -t tmpfs -o size=24m tmpfs "$0"`
	if r := e2etest.Cmd(append(args, "sh", "-c", mount, dir)...).Run(t); r.Status != 0 {
		e2etest.Lacks(t, "a mount namespace: "+r.Stderr)
	}
	holder := e2etest.Command{Args: append(args, "sh", "-c", mount+" && echo && exec sleep 120", dir), Timeout: 2 * time.Minute}.Start(t)
	holder.Line()
	return fmt.Sprintf("/proc/%d/root%s", holder.Pid(), dir)
}

func TestSlowKeysDoNotHoldUpTheGuest(t *testing.T) {
	t.Parallel()
	home := e2etest.Dir(t)
	in := e2etest.Command{Env: []string{"REPRISE_HOME=" + home}}
	keys, gate := filepath.Join(home, "keys"), filepath.Join(home, "gate")
	must(t, os.WriteFile(keys, []byte(in.Reprise(t, "keys", "new").Run(t).Stdout), 0o600))
	must(t, unix.Mkfifo(gate, 0o600))
	slowly := fmt.Sprintf("cat %s %s", gate, keys)

	p := runPuppet(t, in.Reprise(t, append([]string{"record", "--keys-command", slowly}, puppetCommand(t).Args...)...))
	p.order("flood")
	// This succeeds only while the first attempt still waits.
	opened, err := os.OpenFile(gate, os.O_WRONLY|unix.O_NONBLOCK, 0)
	must(t, err)
	must(t, opened.Close())
	if recorded := p.finish(); !strings.Contains(recorded.Stderr, "fell behind") || strings.Contains(recorded.Stderr, "could not be written") {
		t.Errorf("want one gap, and a recording: %v", recorded)
	}
}

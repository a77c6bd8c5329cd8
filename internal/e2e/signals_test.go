//go:build linux && amd64

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestSignals(t *testing.T) {
	checkWith(t, "signals.c", []scenario{
		{name: "queued"},
		{name: "altstack"},
		{name: "resethand", status: killedBy(unix.SIGUSR1)},
		{name: "restart"},
		{name: "temporary_masks"},
		{name: "sigwait"},
		{name: "just_before_blocking"},
		{name: "own_sigsegv"},
		{name: "own_sigill"},
		{name: "own_sigsys"},
		{name: "caught_stack_overflow"},
	}, e2etest.Glibc, e2etest.MuslStatic)
}

func TestDeath(t *testing.T) {
	checkWith(t, "signals.c", []scenario{
		{name: "segfault", status: killedBy(unix.SIGSEGV)},
		{name: "segfault_in_thread", status: killedBy(unix.SIGSEGV)},
		{name: "stack_overflow", status: killedBy(unix.SIGSEGV)},
		{name: "abort", status: killedBy(unix.SIGABRT)},
		{name: "sigterm", status: killedBy(unix.SIGTERM)},
		{name: "sigkill", status: killedBy(unix.SIGKILL)},
		{name: "sigpipe", status: killedBy(unix.SIGPIPE)},
		{name: "alarm_while_spinning", status: killedBy(unix.SIGALRM)},
	}, e2etest.Glibc, e2etest.MuslStatic)
}

func TestKilledFromOutside(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"blocked_victim", "spinning_victim"} {
		for _, signal := range []syscall.Signal{unix.SIGTERM, unix.SIGKILL} {
			t.Run(victim+"/"+unix.SignalName(signal), func(t *testing.T) {
				dir, p, line := glibc("signals.c").command(t, victim).RecordServer(t)
				pid, err := strconv.Atoi(line)
				must(t, err)
				must(t, unix.Kill(pid, signal))
				recorded := p.Wait()
				if recorded.Status != killedBy(signal) {
					t.Fatalf("recorded: %v", recorded)
				}
				// The signal may come before the guest has returned from writing its line.
				replayed := e2etest.Replay(t, dir)
				if strings.Contains(replayed.Stderr, "killed during its last write") {
					_, replayed.Stderr, _ = strings.Cut(replayed.Stderr, "\n")
				}
				checkSame(t, recorded, replayed)
			})
		}
	}
}

func expectSignal(t *testing.T, p *e2etest.Process, signal syscall.Signal) {
	t.Helper()
	if got := p.Line(); got != strconv.Itoa(int(signal)) {
		t.Fatalf("the guest got signal %s, want %d", got, signal)
	}
}

func TestSignalsPassThrough(t *testing.T) {
	t.Parallel()
	dir, p, _ := glibc("signals.c").command(t, "listen").RecordServer(t)
	const realTime = syscall.Signal(40)
	for _, signal := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, realTime, unix.SIGTERM,
	} {
		p.Signal(signal)
		expectSignal(t, p, signal)
	}
	recorded := p.Wait()
	if recorded.Status != 0 {
		t.Fatalf("recorded: %v", recorded)
	}
	checkReplay(t, e2etest.Command{}, dir, recorded)
}

func TestCtrlCArrivesOnce(t *testing.T) {
	t.Parallel()
	keyboard, terminal := openTerminal(t)
	cmd := glibc("signals.c").command(t, "listen")
	cmd.Stdin, cmd.Terminal = terminal, true
	dir, p, _ := cmd.RecordServer(t)
	// A second SIGINT can merge with the first, so one round might miss it.
	for range 20 {
		_, err := keyboard.WriteString("\x03")
		must(t, err)
		expectSignal(t, p, unix.SIGINT)
		// Signals are passed on in order, so a second SIGINT would come before this.
		p.Signal(unix.SIGUSR1)
		expectSignal(t, p, unix.SIGUSR1)
	}
	p.Signal(unix.SIGTERM)
	expectSignal(t, p, unix.SIGTERM)
	checkReplay(t, e2etest.Command{}, dir, p.Wait())
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		e2etest.Lacks(t, "a pseudo-terminal: "+err.Error())
	}
	t.Cleanup(func() { keyboard.Close() })
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

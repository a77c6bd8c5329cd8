package e2eplatform

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

const (
	stageVariable = "REPRISE_TEST_STAGE"
	// The addresses that the tests' own network has beside loopback.
	outsideAddress  = "192.0.2.1"
	metadataAddress = "169.254.169.254"
)

func TestMain(m *testing.M) {
	var err error
	switch stage := os.Getenv(stageVariable); {
	case os.Geteuid() != 0 || stage == "tests":
		e2etest.Main(m)
	case stage == "":
		err = enterNamespaces()
	default:
		err = superviseTests()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func enterNamespaces() error {
	// No module can be downloaded from inside.
	if out, err := exec.Command("go", "list", "-deps", "../../cmd/...").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), stageVariable+"=init", "AWS_EC2_METADATA_DISABLED=true"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	return cmd.Run()
}

// superviseTests is the namespaces' first process.
func superviseTests() error {
	if os.Getpid() != 1 {
		return errors.New(stageVariable + " is set")
	} else if err := furnish(); err != nil {
		return err
	}
	signal.Ignore(unix.SIGQUIT)
	before := inventory()
	tests, err := syscall.ForkExec("/proc/self/exe", os.Args, &syscall.ProcAttr{
		Env: append([]string{stageVariable + "=tests"}, slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, stageVariable) })...), Files: []uintptr{0, 1, 2},
	})
	if err != nil {
		return err
	}
	var status unix.WaitStatus
	for pid := 0; pid != tests; {
		pid, _ = unix.Wait4(-1, &status, 0, nil)
	}
	var left []string
	for range 50 { // shims end a moment after their containers
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
		if left = slices.DeleteFunc(inventory(), func(item string) bool { return slices.Contains(before, item) }); len(left) == 0 {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	if len(left) > 0 {
		return fmt.Errorf("the tests have left behind:\n%s", strings.Join(left, "\n"))
	} else if status != 0 {
		return errors.New("some tests have failed")
	}
	return nil
}

func furnish() error {
	const resolver = "/run/containerd/resolv.conf"
	err := cmp.Or(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		unix.Mount("proc", "/proc", "proc", 0, ""),
		os.MkdirAll("/run/containerd", 0o711), unix.Mount("tmpfs", "/run/containerd", "tmpfs", 0, ""),
		os.WriteFile(resolver, []byte("nameserver 127.0.0.1\n"), 0o644), unix.Mount(resolver, "/etc/resolv.conf", "", unix.MS_BIND, ""))
	loopback, linkErr := netlink.LinkByName("lo")
	if err = cmp.Or(err, linkErr); err != nil {
		return err
	}
	for _, address := range []string{outsideAddress, metadataAddress} {
		err = errors.Join(err, netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(address))}))
	}
	return errors.Join(err, netlink.LinkSetUp(loopback))
}

// inventory names all that could be left. A namespace lasts only through a process or a mount.
func inventory() (items []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range processes {
		text, _ := os.ReadFile(path)
		items = append(items, fmt.Sprintf("process %s %q", filepath.Dir(path), text))
	}
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for mount := range strings.Lines(string(mounts)) {
		items = append(items, "mount "+strings.TrimSpace(mount))
	}
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		items = append(items, "interface "+i.Name)
	}
	return append(items, cgroups("reprise-*")...)
}

func cgroups(pattern string) []string {
	unified, _ := filepath.Glob("/sys/fs/cgroup/" + pattern)
	separate, _ := filepath.Glob("/sys/fs/cgroup/*/" + pattern)
	return append(unified, separate...)
}

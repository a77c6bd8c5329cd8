// Package keeper runs a private containerd so that nothing of it can be left behind.
//
// The keeper is a copy of this program, and the first process of new PID and mount namespaces. containerd,
// its shims and all containers descend from it, and their sockets and state are on its own tmpfs. When it
// ends, the kernel ends those processes and drops their mounts. It ends when its stdin does, and so also
// when the platform is killed.
package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/provider/internal/cgroup"
)

// Word is the first argument of a keeper.
const Word = "platform-keeper"

const (
	runDir   = "/run/containerd" // where shims put their sockets, whatever the settings
	shimName = "containerd-shim-reprise-v1"

	restartDelay = time.Second
	// lastRites is how long supervisors have to store what they hold, if the platform has not stopped
	// its replicas.
	lastRites = 2 * time.Second
	maxLog    = 8 << 20
)

// The plugins that are left out would touch the machine: its modules, /opt, or its network.
const configuration = `version = 2
root = %q
state = %q
imports = []
disabled_plugins = [
  "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime",
  "io.containerd.podsandbox.controller.v1.podsandbox", "io.containerd.sandbox.controller.v1.podsandbox",
  "io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt",
  "io.containerd.tracing.processor.v1.otlp", "io.containerd.internal.v1.tracing",
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[grpc]
address = %q
`

// A Keeper is a running one.
type Keeper struct {
	// Socket and Proc are containerd's socket and its /proc, as this process reaches them.
	Socket, Proc string
	Log          string          // the file
	Alive        context.Context // ends when the keeper has
	stdin        io.Closer
}

// Start starts one that keeps images in dir, and removes the cgroups below a path when it ends. It does
// not wait for containerd to answer.
func Start(dir, cgroupPath string) (*Keeper, error) {
	for _, program := range []string{"containerd", "runc"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%s is not on PATH: install it, as with `apt-get install containerd runc containernetworking-plugins`", program)
		}
	}
	k := &Keeper{Log: filepath.Join(dir, "containerd.log")}
	if err := prepare(dir); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(k.Log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command("/proc/self/exe", Word, dir, cgroupPath)
	cmd.Args[0], cmd.Stderr, cmd.Dir = os.Args[0], log, "/"
	cmd.Env = append(os.Environ(), "PATH="+filepath.Join(dir, "bin")+":"+os.Getenv("PATH"), "NOTIFY_SOCKET=", "REPRISE_PASSWORD=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setsid: true}
	if k.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make namespaces for containerd, which needs CAP_SYS_ADMIN: %w", err)
	}
	alive, ended := context.WithCancel(context.Background())
	k.Alive = alive
	go func() {
		_ = cmd.Wait() // the log says why
		ended()
	}()
	root := "/proc/" + strconv.Itoa(cmd.Process.Pid) + "/root"
	// In the instant before its own mounts, the usual path would be that of the machine's containerd.
	k.Socket, k.Proc = root+ownSocket(cgroupPath), root+"/proc"
	return k, nil
}

func ownSocket(cgroupPath string) string { return runDir + cgroupPath + ".sock" }

func prepare(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	link := filepath.Join(dir, "bin", shimName)
	return cmp.Or(os.MkdirAll(filepath.Dir(link), 0o700), os.RemoveAll(link), os.Symlink(self, link), os.MkdirAll(runDir, 0o711))
}

// Stop ends containerd, and all that it runs.
func (k *Keeper) Stop() {
	_ = k.stdin.Close()
	<-k.Alive.Done()
}

// Main is the keeper's main function.
func Main(args []string) error {
	if os.Getpid() != 1 || len(args) != 2 {
		return errors.New(Word + " is for `reprise up` to run")
	}
	dir, cgroupPath := args[0], args[1]
	config := filepath.Join(runDir, "config.toml")
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	err := errors.Join(
		os.NewSyscallError("mount /proc", unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")),
		os.NewSyscallError("mount "+runDir, unix.Mount("tmpfs", runDir, "tmpfs", unix.MS_NODEV, "mode=0700")))
	if err == nil {
		err = os.WriteFile(config, fmt.Appendf(nil, configuration, filepath.Join(dir, "root"), runDir, ownSocket(cgroupPath)), 0o600)
	}
	if err == nil {
		err = keep(config)
	}
	if cgroup.Kill(cgroupPath) {
		time.Sleep(lastRites)
	}
	return errors.Join(err, cgroup.Remove(cgroupPath))
}

// keep runs containerd, again if it ends, until stdin does. Containers live through such a restart.
func keep(config string) error {
	path, err := exec.LookPath("containerd")
	if err != nil {
		return err
	}
	// A service manager may signal every process at once, and replicas should drain all the same.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	failed := make(chan error, 2)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		failed <- nil
	}()
	go func() { failed <- restart([]string{path, "--config", config, "--log-level", "warn"}) }()
	for ticks := time.Tick(time.Minute); ; {
		select {
		case err := <-failed:
			return err
		case <-ticks:
			if info, err := os.Stderr.Stat(); err == nil && info.Size() > maxLog {
				_ = os.Stderr.Truncate(0)
			}
		}
	}
}

// restart also reaps the orphans, which shims are.
func restart(args []string) error {
	for first := true; ; first = false {
		began := time.Now()
		containerd, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{^uintptr(0), 2, 2}})
		if err != nil {
			return err
		}
		var status unix.WaitStatus
		for pid := 0; pid != containerd; {
			pid, _ = unix.Wait4(-1, &status, 0, nil)
		}
		if first && status.Exited() && status != 0 && time.Since(began) < time.Minute {
			return errors.New("containerd does not start")
		}
		time.Sleep(restartDelay)
	}
}

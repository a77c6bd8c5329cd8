//go:build linux && amd64

package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// While the sandbox is built, its root is a scratch file system with these folders.
const (
	machine = "/machine" // the machine's files, read-only
	changes = "/changes" // what the program writes
	sandbox = "/sandbox"

	scratchSize = "size=4g"
)

var errIsolation = errors.New("cannot isolate the sandbox")

// build turns new namespaces into the sandbox.
func build(s *script.Setting) error {
	mounts, err := mountPoints()
	if err != nil {
		return err
	}
	if err := leaveMachine(); err != nil {
		return fmt.Errorf("%w: %w", errIsolation, err)
	}
	b := &builder{mounts: mounts, writable: append([]string{s.Dir, "/var/tmp"}, s.Writable...)}
	err = steps(
		func() error { return b.root(s.Root) },
		func() error { return b.folder(s) },
		func() error { return mountRecorder(s.Recorder) },
		mountKernel, enter, connectLoopback,
		func() error { return unix.Sethostname([]byte(s.Hostname)) },
	)
	if err != nil {
		return fmt.Errorf("cannot build the sandbox: %w", err)
	}
	return nil
}

func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return &fs.PathError{Op: "mount " + kind, Path: strings.TrimPrefix(target, sandbox), Err: err}
	}
	return nil
}

func makeReadOnly(path string) error {
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(unix.AT_FDCWD, path, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

var octalEscape = regexp.MustCompile(`\\[0-7]{3}`)

func mountPoints() (points []string, err error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		points = append(points, octalEscape.ReplaceAllStringFunc(strings.Fields(line)[4], func(escape string) string {
			n, _ := strconv.ParseUint(escape[1:], 8, 8)
			return string([]byte{byte(n)})
		}))
	}
	return points, err
}

// leaveMachine moves to a scratch root. From there on nothing of the machine's can be written, whatever an image's
// symbolic links lead to.
func leaveMachine() error {
	const anywhere = "/dev/shm" // it is seen again once the scratch has been moved off it
	return steps(
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return mount("scratch", anywhere, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, scratchSize) },
		func() error { return os.Mkdir(anywhere+machine, 0o755) },
		func() error { return os.NewSyscallError("pivot_root", unix.PivotRoot(anywhere, anywhere+machine)) },
		func() error { return errors.Join(os.Chdir("/"), os.Mkdir(changes, 0o700), os.Mkdir(sandbox, 0o755)) },
		func() error { return makeReadOnly(machine) },
	)
}

type builder struct {
	mounts   []string
	writable []string
	overlays int
}

// overlay shows some folders at one of the sandbox's, the first on top, and keeps what is written apart.
func (b *builder) overlay(at string, layers ...string) error {
	b.overlays++
	upper, work := fmt.Sprint(changes, "/upper", b.overlays), fmt.Sprint(changes, "/work", b.overlays)
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700), os.MkdirAll(sandbox+at, 0o755)); err != nil {
		return err
	}
	// The kernel will not copy a folder up whose owner the namespace lacks, so that is done for it.
	for _, folder := range append([]string{at}, b.writable...) {
		if rest, err := filepath.Rel(at, folder); err == nil && filepath.IsLocal(rest) {
			real, _ := filepath.EvalSymlinks(filepath.Join(layers[0], rest))
			if info, err := os.Stat(real); err == nil && real == filepath.Join(layers[0], rest) && os.MkdirAll(filepath.Join(upper, rest), 0o755) == nil {
				_ = os.Chmod(filepath.Join(upper, rest), info.Mode()|0o700)
			}
		}
	}
	for i, layer := range layers {
		layers[i] = strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace(layer)
	}
	return mount("overlay", sandbox+at, "overlay", unix.MS_NOSUID|unix.MS_NODEV, "userxattr,lowerdir="+strings.Join(layers, ":")+",upperdir="+upper+",workdir="+work)
}

func (b *builder) root(image string) error {
	if image != "" {
		return b.overlay("/", machine+image)
	} else if err := mount("root", sandbox, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, scratchSize+",mode=755"); err != nil {
		return err
	}
	b.mirror("/")
	return nil
}

// mirror shows what is in one of the machine's folders. An overlay cannot reach across mounts, so a folder that has
// some is made anew. What cannot be shown is left out, and so are sockets and pipes, which lead out of the sandbox.
func (b *builder) mirror(folder string) {
	entries, _ := os.ReadDir(machine + folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch kind := entry.Type(); {
		case path == "/proc" || path == "/sys" || path == "/dev":
		case kind == fs.ModeSymlink:
			if target, err := os.Readlink(machine + path); err == nil {
				_ = os.Symlink(target, sandbox+path)
			}
		case kind.IsRegular():
			_ = bindFile(machine+path, sandbox+path)
		case !kind.IsDir():
		case slices.ContainsFunc(b.mounts, func(point string) bool { return strings.HasPrefix(point, path+"/") }):
			if info, err := entry.Info(); err == nil && os.Mkdir(sandbox+path, 0o700) == nil {
				b.mirror(path)
				_ = os.Chmod(sandbox+path, info.Mode()|0o700)
			}
		case b.overlay(path, machine+path) != nil: // as on some file systems
			_ = mount(machine+path, sandbox+path, "", unix.MS_BIND, "")
		}
	}
}

func bindFile(source, target string) error {
	if err := os.WriteFile(target, nil, 0o600); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND, "")
}

func (b *builder) folder(s *script.Setting) error {
	if s.Folder == "" {
		return nil
	}
	layers, below := []string{machine + s.Folder}, filepath.Join(machine, s.Root, s.Over)
	// The kernel refuses layers of which one holds the other.
	if info, err := os.Stat(below); err == nil && info.IsDir() && !strings.HasPrefix(below+"/", layers[0]+"/") && !strings.HasPrefix(layers[0], below+"/") {
		layers = append(layers, below)
	}
	return b.overlay(s.Over, layers...)
}

// mountKernel adds /proc, /sys and a few devices.
func mountKernel() (err error) {
	for _, folder := range []string{"/proc", "/sys", "/dev", "/tmp"} {
		err = errors.Join(err, os.MkdirAll(sandbox+folder, 0o755))
	}
	err = errors.Join(err,
		mount("proc", sandbox+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		mount(machine+"/sys", sandbox+"/sys", "", unix.MS_BIND|unix.MS_REC, ""),
		mount("dev", sandbox+"/dev", "tmpfs", unix.MS_NOSUID, scratchSize+",mode=755"),
		os.Mkdir(sandbox+"/dev/shm", 0o777), os.Symlink("/proc/self/fd", sandbox+"/dev/fd"),
	)
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		err = errors.Join(err, bindFile(machine+device, sandbox+device))
	}
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		err = errors.Join(err, os.Symlink(fmt.Sprint("/proc/self/fd/", fd), sandbox+"/dev/"+name))
	}
	// Root may write these without any capability.
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"} {
		if _, missing := os.Stat(sandbox + path); missing == nil {
			err = errors.Join(err, mount(sandbox+path, sandbox+path, "", unix.MS_BIND, ""), makeReadOnly(sandbox+path))
		}
	}
	return err
}

// enter makes the sandbox the root, and lets go of all else.
func enter() error {
	return steps(
		func() error { return os.Chdir(sandbox) },
		func() error { return os.NewSyscallError("pivot_root", unix.PivotRoot(".", ".")) },
		func() error { return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH)) },
		func() error { return os.Chdir("/") },
	)
}

// connectLoopback makes every IPv4 address the sandbox's own. Resolvers give no addresses to a machine that has only
// 127.0.0.1, so it gets another.
func connectLoopback() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	everything := &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)}
	return errors.Join(
		netlink.LinkSetUp(loopback),
		netlink.AddrAdd(loopback, &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(198, 18, 0, 1), Mask: net.CIDRMask(32, 32)}}),
		netlink.RouteAdd(&netlink.Route{
			LinkIndex: loopback.Attrs().Index, Dst: everything, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
		}),
	)
}

// IsForeign reports whether a folder can be written in a sandbox only if the Setting names it.
func IsForeign(folder string) bool {
	for ; os.Geteuid() != 0 && filepath.Dir(filepath.Dir(folder)) != filepath.Dir(folder); folder = filepath.Dir(folder) {
		var stat unix.Stat_t
		if unix.Stat(folder, &stat) == nil && (int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid()) {
			return true
		}
	}
	return false
}

package witness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

var errNoHierarchy = errors.New("the witness needs cgroup v2, at /sys/fs/cgroup or beside version 1 at /sys/fs/cgroup/unified")

func cgroupOf(process string) (dir string, err error) {
	memberships, err := os.ReadFile("/proc/" + process + "/cgroup")
	if err != nil {
		return "", err
	}
	_, path, found := strings.Cut("\n"+string(memberships), "\n0::")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if found && unix.Statfs(mount, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return filepath.Join(mount, filepath.Clean("/"+strings.TrimSuffix(path, "\n"))), nil
		}
	}
	return "", errNoHierarchy
}

// CgroupOf returns the folder of a container's cgroup, given one of its processes.
func CgroupOf(pid int) (string, error) {
	dir, err := cgroupOf(fmt.Sprint(pid))
	if own, _ := cgroupOf("self"); err == nil && strings.HasPrefix(own+"/", dir+"/") {
		return "", errors.New("the container has no cgroup of version 2 to itself; that takes runc 1.1 or later")
	}
	return dir, err
}

// MakeCgroup returns the folder of a new cgroup below this process's, whose limits it shares.
func MakeCgroup(name string) (string, error) {
	own, err := cgroupOf("self")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(own, name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", fmt.Errorf("the witness needs a cgroup, and so root: %w", err)
	}
	return dir, nil
}

// RemoveCgroup undoes MakeCgroup. Processes that are left go back to the cgroup above.
func RemoveCgroup(dir string) {
	for range 100 { // they may fork meanwhile
		if err := unix.Rmdir(dir); err != unix.EBUSY {
			return
		}
		pids, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for pid := range strings.FieldsSeq(string(pids)) {
			_ = os.WriteFile(filepath.Join(filepath.Dir(dir), "cgroup.procs"), []byte(pid), 0)
		}
	}
}

// cgroupExists takes any cgroup, and the id of another. In doubt it says yes.
func cgroupExists(mount *os.File, id uint64) bool {
	const kernfsHandle = 0xfe
	fd, err := unix.OpenByHandleAt(int(mount.Fd()), unix.NewFileHandle(kernfsHandle, binary.NativeEndian.AppendUint64(nil, id)), unix.O_PATH|unix.O_CLOEXEC)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err != unix.ESTALE
}

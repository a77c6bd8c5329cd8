package doctor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	pageSize    = 4096
	readExecute = unix.PROT_READ | unix.PROT_EXEC
)

func probeMemfd() Check {
	const (
		name         = "reprise-doctor"
		sysctlRemedy = "The sysctl vm.memfd_noexec denies it: set that to 0 or 1."
	)
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) {
		// Before Linux 6.3 there is no such flag, and every memfd is executable.
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		err = fmt.Errorf("memfd_create: %w", err)
		if errors.Is(err, unix.EACCES) && memfdExecForbidden() {
			return missing(err, sysctlRemedy)
		}
		return facility{"memfd_create", version{3, 17}, "CONFIG_MEMFD_CREATE"}.failed(err)
	}
	memfd := os.NewFile(uintptr(fd), name)
	defer memfd.Close()

	if info, err := memfd.Stat(); err == nil && info.Mode()&0o100 == 0 {
		return missing(errors.New("a new memfd has no execute permission"), sysctlRemedy)
	}
	code, err := unix.Mmap(fd, 0, pageSize, readExecute, unix.MAP_PRIVATE)
	if err != nil {
		return facility{calls: "mmap with PROT_EXEC"}.failed(fmt.Errorf("map a memfd as code: %w", err))
	}
	defer unmap(code)
	return works("mapped one as code")
}

func memfdExecForbidden() bool {
	setting, err := os.ReadFile("/proc/sys/vm/memfd_noexec")
	return err == nil && string(setting) == "2\n"
}

func probePatching() Check {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return untested(err, "The probe maps this program's own file: mount /proc and make the file readable.")
	}
	defer program.Close()

	err = patchPrivateCopy(program)
	switch {
	case err == nil:
		return works("changed a private mapping of a file and made it executable")
	case deniesWriteExecute():
		return missing(err, "Memory-deny-write-execute (PR_SET_MDWE) denies it: start Reprise without that, "+
			"for example with MemoryDenyWriteExecute=no in its systemd unit.")
	case errors.Is(err, unix.EACCES):
		return missing(err, "A security module denies it: under SELinux, grant execmem and execmod.")
	}
	return facility{calls: "mprotect with PROT_WRITE and PROT_EXEC (systemd: MemoryDenyWriteExecute=no)"}.failed(err)
}

// patchPrivateCopy takes the steps of patching a system call site, on a
// mapping that nothing runs.
func patchPrivateCopy(file *os.File) error {
	code, err := unix.Mmap(int(file.Fd()), 0, pageSize, readExecute, unix.MAP_PRIVATE)
	if err != nil {
		return fmt.Errorf("map a file as code: %w", err)
	}
	defer unmap(code)
	if err := unix.Mprotect(code, readExecute|unix.PROT_WRITE); err != nil {
		return fmt.Errorf("make code writable: %w", err)
	}
	code[0]++ // SELinux judges a changed page separately.
	if err := unix.Mprotect(code, readExecute); err != nil {
		return fmt.Errorf("make changed code executable: %w", err)
	}
	return nil
}

func deniesWriteExecute() bool {
	flags, err := unix.PrctlRetInt(unix.PR_GET_MDWE, 0, 0, 0, 0)
	return err == nil && flags&unix.PR_MDWE_REFUSE_EXEC_GAIN != 0
}

// unmap releases a probe's page. Failing to would not change the verdict.
func unmap(page []byte) { _ = unix.Munmap(page) }

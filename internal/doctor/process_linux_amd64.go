package doctor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const mountProc = "Mount /proc for this PID namespace: mount -t proc proc /proc."

func probeMaps() Check {
	maps, err := os.ReadFile("/proc/self/maps")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return missing(err, mountProc)
	case err != nil:
		return facility{calls: "reading /proc/self/maps"}.failed(err)
	case len(maps) == 0:
		return missing(errors.New("/proc/self/maps is empty"), mountProc)
	}
	return works("lists %d mappings", bytes.Count(maps, []byte("\n")))
}

func probePagemap() Check {
	const presentOrSwapped = 1<<63 | 1<<62
	pagemap := facility{calls: "reading /proc/self/pagemap", option: "CONFIG_PROC_PAGE_MONITOR"}

	page, err := unix.Mmap(-1, 0, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return pagemap.failed(fmt.Errorf("mmap: %w", err))
	}
	defer unmap(page)
	page[0] = 1

	entry, err := pagemapEntry(uintptr(unsafe.Pointer(&page[0])))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat("/proc/self"); err != nil {
			return missing(err, mountProc)
		}
		return missing(err, fmt.Sprintf("The kernel lacks it: use one built with %s.", pagemap.option))
	case err != nil:
		return pagemap.failed(err)
	case entry&presentOrSwapped == 0:
		return missing(errors.New("it does not show a page that was just written"), "The kernel only imitates it: use a real Linux kernel.")
	}
	return works("shows a page that was just written")
}

func pagemapEntry(address uintptr) (uint64, error) {
	file, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var entry [8]byte
	if _, err := file.ReadAt(entry[:], int64(address/pageSize)*int64(len(entry))); err != nil {
		return 0, err
	}
	return binary.LittleEndian.Uint64(entry[:]), nil
}

func probePidfd() Check {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return facility{calls: "pidfd_open", since: version{5, 3}}.failed(fmt.Errorf("pidfd_open: %w", err))
	}
	_ = unix.Close(fd)
	return works("opened this process")
}

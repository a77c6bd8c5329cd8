package snapshot

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Up to these, a mounted folder is known by its content. A larger one is a volume, and is known by its path.
const (
	maxMountedFiles = 1024
	maxMountedSize  = 16 << 20
)

// nameFor returns the name of the snapshot that would do now. The stub is among the mounted files, and a
// secret there may have changed since the last call.
func (k *keeper) nameFor(command string) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q", k.Identity, command, machine())
	for _, path := range k.Mounted {
		fmt.Fprintf(hash, " %q", describeMounted(path))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// machine names the kernel, whose vDSO a copy has pointers into, and the processor.
var machine = sync.OnceValue(func() string {
	kernel, _ := os.ReadFile("/proc/version")
	processors, _ := os.ReadFile("/proc/cpuinfo")
	first, _, _ := strings.Cut(string(processors), "\n\n")
	for line := range strings.Lines(first) {
		if strings.HasPrefix(line, "model") || strings.HasPrefix(line, "flags") {
			kernel = append(kernel, line...)
		}
	}
	return string(kernel)
})

func describeMounted(path string) string {
	hash, files, size := sha256.New(), 0, int64(0)
	err := filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
		if files++; err != nil || files > maxMountedFiles {
			return fs.ErrInvalid
		} else if !info.Mode().IsRegular() {
			return nil
		} else if size += info.Size(); size > maxMountedSize {
			return fs.ErrInvalid
		}
		fmt.Fprintf(hash, "%q %d ", strings.TrimPrefix(name, path), info.Size())
		return copyPlainFile(hash, name, info.Size())
	})
	if err != nil {
		return path
	}
	return string(hash.Sum(nil))
}

// copyPlainFile allows for a tenant who puts something else in the file's place.
func copyPlainFile(w io.Writer, path string, size int64) error {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, io.NewSectionReader(f, 0, size))
	return err
}

package imagebuild

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// fileTime is that of every file in an image: the start of 2000, since zip files cannot hold 1970.
	fileTime = 946684800
	// packing is part of a cached layer's key. Change it when the same list would give other bytes.
	packing = 1
	// cacheLife is how long a layer is kept after its last use.
	cacheLife = 14 * 24 * time.Hour
)

// A blob is a packed layer.
type blob struct {
	path   string
	digest v1.Hash
}

// pack writes the layer into a folder, as KEY-DIGEST.tar, unless it is there already. The key follows from
// the list alone.
func (l *layer) pack(dir string) (blob, error) {
	if l.err != nil {
		return blob{}, l.err
	}
	key := l.key()
	kept, _ := os.ReadDir(dir)
	for _, file := range kept {
		rest, ours := strings.CutPrefix(file.Name(), key+"-")
		b := blob{path: filepath.Join(dir, file.Name())}
		var err error
		if b.digest, err = v1.NewHash("sha256:" + strings.TrimSuffix(rest, ".tar")); ours && err == nil && b.isWhole() {
			return b, os.Chtimes(b.path, time.Time{}, time.Now())
		}
	}
	if l.finish != nil {
		if err := l.finish(l); err != nil {
			return blob{}, err
		}
	}
	var b blob
	err := writeWhole(dir, func(w io.Writer) (string, error) {
		sum := sha256.New()
		err := l.writeTar(io.MultiWriter(w, sum))
		b.digest = v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sum.Sum(nil))}
		b.path = filepath.Join(dir, key+"-"+b.digest.Hex+".tar")
		return b.path, err
	})
	return b, err
}

// isWhole finds a file that a crash cut short, or that was changed.
func (b blob) isWhole() bool {
	f, err := os.Open(b.path)
	if err != nil {
		return false
	}
	defer f.Close()
	digest, _, err := v1.SHA256(f)
	return err == nil && digest == b.digest
}

// openCache returns the folder for shared layers, or "" if there can be none, and removes those that no
// build has used for long.
func openCache(home string) string {
	dir := filepath.Join(home, "cache", "layers")
	if home == "" || os.MkdirAll(dir, 0o700) != nil {
		return ""
	}
	kept, _ := os.ReadDir(dir)
	for _, file := range kept {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > cacheLife {
			_ = os.Remove(filepath.Join(dir, file.Name())) // a failure only costs space
		}
	}
	return dir
}

func (l *layer) key() string {
	sum := sha256.New()
	fmt.Fprintln(sum, packing)
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[name]
		fmt.Fprintf(sum, "%q %t %q %q %q\n", name, e.isDir, e.link, e.source, e.text)
		if e.info != nil {
			fmt.Fprintln(sum, e.info.Size(), e.info.Mode(), e.info.ModTime().UnixNano(), changeTime(e.info))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

func (l *layer) writeTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		if err := l.entries[name].writeTo(archive, name); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (e entry) writeTo(archive *tar.Writer, name string) error {
	if err := archive.WriteHeader(e.header(name)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if e.source != "" {
		return copyFile(archive, e.source, e.info.Size())
	}
	_, err := io.WriteString(archive, e.text)
	return err
}

// header lets everyone read the file, whatever the builder's umask was.
func (e entry) header(name string) *tar.Header {
	h := &tar.Header{Name: name[1:], Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(e.text)), ModTime: time.Unix(fileTime, 0)}
	if e.source != "" {
		h.Size = e.info.Size()
	}
	switch {
	case name == "/tmp" || name == "/var/tmp":
		h.Name, h.Typeflag, h.Mode = h.Name+"/", tar.TypeDir, 0o1777
	case e.isDir:
		h.Name, h.Typeflag, h.Mode = h.Name+"/", tar.TypeDir, 0o755
	case e.link != "":
		h.Typeflag, h.Linkname, h.Mode = tar.TypeSymlink, e.link, 0o777
	case e.source != "" && e.info.Mode()&0o111 != 0, strings.HasPrefix(e.text, "#!"):
		h.Mode = 0o755
	}
	if within(appHome, name) {
		h.Uid, h.Gid = appID, appID
	}
	return h
}

func copyFile(w io.Writer, source string, size int64) error {
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	n, err := io.Copy(w, f)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != size {
		return fmt.Errorf("%s changed while it was read: build again", source)
	}
	return err
}

// writeWhole has fill write a file in dir, and gives that the name which fill returns, or removes it.
func writeWhole(dir string, fill func(io.Writer) (path string, err error)) error {
	f, err := os.CreateTemp(dir, ".*.part")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	buffered := bufio.NewWriterSize(f, 1<<20)
	path, err := fill(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// Package vault keeps snapshots on a disk, encrypted.
//
// A snapshot is a process's memory, secrets included, and a recording node cannot decrypt with its
// namespace's key. So the vault has a key of its own, which lies on a file system in memory. Once that
// is gone, as after a reboot, the files are of use to nobody, and snapshots are taken anew.
package vault

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"filippo.io/age"
)

const (
	maxSize = 8 << 30
	maxIdle = 7 * 24 * time.Hour
)

// A Vault is a folder, which several processes may use at once.
type Vault struct {
	dir string
	key *age.X25519Identity
}

// Open makes the folder and the key if they are missing.
func Open(dir, keyFile string) (*Vault, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(keyFile)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createKey(keyFile)
	}
	if err != nil {
		return nil, err
	}
	key, err := age.ParseX25519Identity(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, and may be removed: %w", keyFile, err)
	}
	return &Vault{dir, key}, nil
}

// createKey returns that of whichever process is first.
func createKey(path string) ([]byte, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	err = writeFile(path, os.Link, func(w io.Writer) error {
		_, err := io.WriteString(w, key.String())
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}

func writeFile(path string, publish func(from, to string) error, write func(io.Writer) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "part-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Close()); err != nil {
		return err
	}
	return publish(f.Name(), path)
}

// path is keyed, since a plain digest would confirm a guess at a secret.
func (v *Vault) path(name string) string {
	mac := hmac.New(sha256.New, []byte(v.key.String()))
	mac.Write([]byte(name))
	return filepath.Join(v.dir, hex.EncodeToString(mac.Sum(nil)))
}

// Put stores the files of a folder, which has no folders in it.
func (v *Vault) Put(name, dir string) error {
	defer v.trim(maxSize)
	return writeFile(v.path(name), os.Rename, func(w io.Writer) error {
		sealed, err := age.Encrypt(w, v.key.Recipient())
		if err != nil {
			return err
		}
		archive := tar.NewWriter(sealed)
		// The first entry keeps one snapshot from being passed off as another.
		return cmp.Or(archive.WriteHeader(&tar.Header{Name: name}), archive.AddFS(os.DirFS(dir)), archive.Close(), sealed.Close())
	})
}

// Get fills a folder. Its error is fs.ErrNotExist if there is no such snapshot.
func (v *Vault) Get(name, dir string) error {
	f, err := os.Open(v.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := age.Decrypt(bufio.NewReader(f), v.key)
	if err != nil {
		return err
	}
	archive := tar.NewReader(plain)
	if first, err := archive.Next(); err != nil || first.Name != name {
		return cmp.Or(err, errors.New("the file holds another snapshot"))
	}
	for {
		entry, err := archive.Next()
		if err == io.EOF {
			return os.Chtimes(f.Name(), time.Time{}, time.Now())
		} else if err != nil {
			return err
		} else if err := extract(filepath.Join(dir, filepath.Base(entry.Name)), archive); err != nil {
			return err
		}
	}
}

func extract(path string, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// Remove forgets a snapshot, if it is there.
func (v *Vault) Remove(name string) { _ = os.Remove(v.path(name)) }

// trim removes what has been unused for long, and then the least recently used.
func (v *Vault) trim(room int64) {
	entries, _ := os.ReadDir(v.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range files {
		if room -= info.Size(); room < 0 || time.Since(info.ModTime()) > maxIdle {
			_ = os.Remove(filepath.Join(v.dir, info.Name()))
		}
	}
}

package store

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// maxSums is enough for two million entries.
const maxSums = 512 << 20

// A BundleVerification is what VerifyBundle found. Without Whole, nothing of Bundle is to be believed.
type BundleVerification struct {
	Verification
	Bundle *Bundle `json:"bundle"`
	Signer string  `json:"signer,omitempty"` // the id of the key
}

// VerifyBundle checks that a bundle is what one of the keys signed, and that the chains in it are whole. It
// needs only verifying keys, and of c reads nothing else. It unpacks the recordings into a temporary folder.
func VerifyBundle(ctx context.Context, c Config, file io.ReaderAt, size int64) (*BundleVerification, error) {
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("it is no evidence bundle, or is cut short: %w", err)
	}
	v := &BundleVerification{Verification: Verification{Problems: []Problem{}}}
	if v.Bundle, err = readCover(archive); err != nil {
		return nil, err
	}
	c.Namespace, c.ExistingKeys = v.Bundle.Namespace, true
	if c, err = c.complete(); err != nil {
		return nil, err
	}
	keys, err := c.loadKeys()
	if errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("this machine has no keys for namespace %s; give the file from `reprise keys public` with --keys", c.Namespace)
	}
	if err != nil {
		return nil, err
	}
	sums := v.readSums(archive, keys)
	if sums == nil {
		return v, nil
	}
	dir, err := os.MkdirTemp("", "reprise-bundle-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := v.unpack(archive, sums, dir); err != nil || len(v.Problems) > 0 {
		return v, err
	}
	return v, v.checkChains(ctx, dir, keys)
}

func (v *BundleVerification) report(name, problem string) {
	if len(v.Problems) < maxProblems {
		v.Problems = append(v.Problems, Problem{Key: name, Problem: problem})
	}
}

func readEntry(archive *zip.Reader, name string, limit uint64) ([]byte, error) {
	i := slices.IndexFunc(archive.File, func(f *zip.File) bool { return f.Name == name })
	if i < 0 || archive.File[i].UncompressedSize64 > limit {
		return nil, fmt.Errorf("it has no usable %s", name)
	}
	content, err := archive.File[i].Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func readCover(archive *zip.Reader) (*Bundle, error) {
	cover := new(Bundle)
	text, err := readEntry(archive, bundleCover, maxSums)
	if err == nil {
		err = json.Unmarshal(text, cover)
	}
	if cover.Format > bundleFormat {
		return nil, fmt.Errorf("the bundle is %w, version %d; upgrade reprise", recording.ErrNewerFormat, cover.Format)
	} else if err == nil {
		err = keyring.CheckNamespace(cover.Namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("it is no evidence bundle, or is damaged: %w; `reprise audit --bundle` makes one", err)
	}
	return cover, nil
}

// readSums returns the signed hashes by name, or nil.
func (v *BundleVerification) readSums(archive *zip.Reader, keys *keyring.Ring) map[string]string {
	text, sumsErr := readEntry(archive, bundleSums, maxSums)
	signature, err := readEntry(archive, bundleSignature, uint64(keyring.SignatureSize))
	if err = errors.Join(sumsErr, err); err != nil {
		v.report(bundleSums, err.Error())
		return nil
	}
	signer, err := keys.Verify(bundleLabel, text, signature)
	if missing, ok := errors.AsType[*keyring.MissingError](err); ok {
		v.report(bundleSignature, fmt.Sprintf("it is by key %s, which these keys do not trust; are they the namespace's latest?", missing.ID))
		return nil
	} else if err != nil {
		v.report(bundleSums, "it is not what was signed")
		return nil
	}
	v.Signer = signer.String()
	sums := map[string]string{bundleSums: fmt.Sprintf("%x", sha256.Sum256(text)), bundleSignature: fmt.Sprintf("%x", sha256.Sum256(signature))}
	for line := range strings.Lines(string(text)) {
		sum, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
		sums[name] = sum
	}
	return sums
}

// unpack checks every entry. A name may come only once, since tools differ in which of two they take.
func (v *BundleVerification) unpack(archive *zip.Reader, sums map[string]string, dir string) error {
	for _, f := range archive.File {
		want, signed := sums[f.Name]
		switch delete(sums, f.Name); {
		case !signed && f.Mode().IsDir(): // as other tools add
		case !signed || !filepath.IsLocal(f.Name):
			v.report(f.Name, "it was added after the bundle was signed")
		case f.Method != zip.Store && f.UncompressedSize64 > 1<<20+100*f.CompressedSize64:
			v.report(f.Name, changedObject)
		default:
			sum, err := extract(f, dir)
			if err != nil {
				return err
			} else if sum != want {
				v.report(f.Name, changedObject)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		v.report(name, "it was signed, and is missing")
	}
	return nil
}

// extract returns an entry's hash, or "" if it cannot be read. An error is that of the disk.
func extract(f *zip.File, dir string) (sum string, err error) {
	path := filepath.Join(dir, f.Name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	copied, err := os.Create(path)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, copied.Close()) }()
	content, err := f.Open()
	if err != nil {
		return "", nil
	}
	defer content.Close()
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(hash, copied), content); err == nil {
		return hex.EncodeToString(hash.Sum(nil)), nil
	} else if failure, ok := errors.AsType[*os.PathError](err); ok {
		return "", fmt.Errorf("%w; the bundle is unpacked in TMPDIR, which needs room for it", failure)
	}
	return "", nil
}

func (v *BundleVerification) checkChains(ctx context.Context, dir string, keys *keyring.Ring) error {
	c := Config{Home: dir, Namespace: v.Bundle.Namespace, KeysFile: filepath.Join(dir, "public.keys")}
	if err := os.WriteFile(c.KeysFile, keys.Public(), 0o600); err != nil {
		return err
	}
	s, err := Open(c)
	if err != nil {
		return err
	}
	defer s.Close()
	found, err := s.Verify(ctx, VerifyOptions{})
	if err == nil {
		v.Verification = *found
	}
	return err
}

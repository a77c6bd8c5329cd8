//go:build linux

// Package rootfs unpacks container images into folders, as any user.
package rootfs

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/archive"
	"github.com/containerd/containerd/archive/compression"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/reprise-faas/reprise/internal/imagebuild"
)

const (
	// The cache keeps this many images, and any that was used lately, which may still be in use.
	mostKept = 4
	lately   = 6 * time.Hour
)

// An Image is one that has been unpacked.
type Image struct {
	Root   string
	Config v1.Config
	Digest string // of an archive's index, as the platform has it
}

// A Cache has the images that were unpacked last.
type Cache struct {
	Home string // the data folder, which has the images that were built
	Dir  string
}

// Open returns an image that was built here, lies in an archive, or is in a registry. A digest, which may be empty,
// picks the registry's.
func (c Cache) Open(ctx context.Context, reference, digest string) (*Image, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(c.Dir, ".part-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	path, isArchive := imagebuild.ArchivePath(reference)
	if !isArchive {
		path, isArchive = imagebuild.Find(c.Home, reference)
	}
	var source v1.Image
	image := &Image{Digest: digest}
	if isArchive {
		source, image.Digest, err = openArchive(ctx, path, scratch)
	} else {
		source, err = pull(ctx, reference, digest)
	}
	if err == nil {
		err = c.unpack(ctx, source, image, scratch)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the image %.200s: %w", reference, err)
	}
	return image, nil
}

func pull(ctx context.Context, reference, digest string) (v1.Image, error) {
	named, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	} else if digest != "" {
		named = named.Context().Digest(digest)
	}
	image, err := remote.Image(named, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return nil, fmt.Errorf("`reprise build` has made none of this name here, and the registry does not give it: %w", err)
	}
	return image, nil
}

func decompressed(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	stream, err := compression.DecompressStream(f)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{stream, f}, nil
}

// openArchive reads what `docker save` writes in place. An OCI layout that is not also that is first unpacked.
func openArchive(ctx context.Context, path, scratch string) (image v1.Image, digest string, err error) {
	stream, err := decompressed(path)
	if err != nil {
		return nil, "", err
	}
	defer stream.Close()
	isDockers := false
	for entries := tar.NewReader(stream); err == nil; {
		var header *tar.Header
		if header, err = entries.Next(); err == nil && filepath.Clean(header.Name) == "index.json" {
			sum := sha256.New()
			_, err = io.Copy(sum, entries)
			digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
		}
		isDockers = isDockers || err == nil && header.Name == "manifest.json"
	}
	if err != io.EOF || digest == "" && !isDockers {
		return nil, "", errors.New("it is not an image's archive: make one with `docker save`, or `reprise build -o`")
	} else if isDockers {
		image, err = tarball.Image(func() (io.ReadCloser, error) { return decompressed(path) }, nil)
		return image, digest, err
	}
	again, err := decompressed(path)
	if err != nil {
		return nil, "", err
	}
	defer again.Close()
	if err := extract(ctx, filepath.Join(scratch, "layout"), again); err != nil {
		return nil, "", err
	}
	index, err := layout.ImageIndexFromPath(filepath.Join(scratch, "layout"))
	if err == nil {
		image, err = imageIn(index)
	}
	return image, digest, err
}

func imageIn(index v1.ImageIndex) (v1.Image, error) {
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, d := range list.Manifests {
		if d.MediaType.IsImage() && (d.Platform == nil || d.Platform.Architecture == "amd64") {
			return index.Image(d.Digest)
		} else if inner, err := index.ImageIndex(d.Digest); d.MediaType.IsIndex() && err == nil {
			return imageIn(inner)
		}
	}
	return nil, errors.New("it has no image for x86-64")
}

// extract leaves out devices and all that only root could set, and lets the owner read and remove everything.
func extract(ctx context.Context, dir string, layer io.Reader) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	_, err := archive.Apply(ctx, dir, layer, archive.WithNoSameOwner(), archive.WithFilter(func(h *tar.Header) (bool, error) {
		if h.Mode, h.PAXRecords = h.Mode&0o1777|0o600, nil; h.Typeflag == tar.TypeDir {
			h.Mode |= 0o700
		}
		return h.Typeflag != tar.TypeChar && h.Typeflag != tar.TypeBlock && h.Typeflag != tar.TypeFifo, nil
	}))
	return err
}

func (c Cache) unpack(ctx context.Context, source v1.Image, image *Image, scratch string) error {
	config, err := source.ConfigFile()
	if err != nil {
		return err
	} else if config.Architecture != "" && config.Architecture != "amd64" {
		return fmt.Errorf("it is for %q processors, and the recording for x86-64", config.Architecture)
	}
	id, err := source.ConfigName()
	if err != nil {
		return err
	}
	image.Root, image.Config = filepath.Join(c.Dir, id.Hex), config.Config
	if err := os.Chtimes(image.Root, time.Time{}, time.Now()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	layers, err := source.Layers()
	root := filepath.Join(scratch, "root")
	for i := 0; err == nil && i < len(layers); i++ {
		var layer io.ReadCloser
		if layer, err = layers[i].Uncompressed(); err == nil {
			err = errors.Join(extract(ctx, root, layer), layer.Close())
		}
	}
	if err != nil {
		return err
	} else if err := os.Rename(root, image.Root); err != nil && !errors.Is(err, fs.ErrExist) { // as another has just done it
		return err
	}
	defer c.prune()
	return os.Chtimes(image.Root, time.Time{}, time.Now())
}

func (c Cache) prune() {
	entries, _ := os.ReadDir(c.Dir)
	var unused []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > lately {
			unused = append(unused, info)
		}
	}
	slices.SortFunc(unused, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range unused {
		// It gets another name first, so that no one finds half of it.
		if doomed := filepath.Join(c.Dir, ".old-"+info.Name()); i >= mostKept || strings.HasPrefix(info.Name(), ".") {
			_ = errors.Join(os.Rename(filepath.Join(c.Dir, info.Name()), doomed), os.RemoveAll(doomed))
		}
	}
}

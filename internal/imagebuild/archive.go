package imagebuild

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/reprise-faas/reprise/internal/faas"
)

// layoutFile is the first in each of our archives.
const layoutFile = "oci-layout"

// writeArchive keeps the lower layers in cacheDir, if that is set.
func (i Image) writeArchive(path string, lower []*layer, top *layer, cacheDir string) error {
	reference, err := Reference(i.Name)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "reprise-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	var blobs []blob
	for _, l := range append(slices.Clip(lower), top) {
		dir := cmp.Or(cacheDir, scratch)
		if l == top {
			dir = scratch
		}
		if len(l.entries) == 0 && l.err == nil {
			continue
		}
		b, err := l.pack(dir)
		if err != nil {
			return err
		}
		blobs = append(blobs, b)
	}
	contents, err := i.layout(reference, blobs)
	if err != nil {
		return err
	}
	return writeWhole(filepath.Dir(path), func(w io.Writer) (string, error) { return path, contents.writeTar(w) })
}

// A layout is the files of an archive, in order.
type layout []layoutEntry

type layoutEntry struct {
	name string
	entry
}

func (i Image) layout(reference string, blobs []blob) (layout, error) {
	files := layout{{layoutFile, entry{text: `{"imageLayoutVersion":"1.0.0"}`}}}
	config := i.config()
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
	var docker struct {
		Config           string
		RepoTags, Layers []string
	}
	for _, b := range blobs {
		info, err := os.Stat(b.path)
		if err != nil {
			return nil, err
		}
		files = append(files, layoutEntry{blobName(b.digest), entry{source: b.path, info: info}})
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, b.digest)
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: types.OCIUncompressedLayer, Size: info.Size(), Digest: b.digest})
		docker.Layers = append(docker.Layers, blobName(b.digest))
	}
	manifest.Config = files.addJSON("", types.OCIConfigJSON, config)
	image := files.addJSON("", types.OCIManifestSchema1, manifest)
	image.Platform = config.Platform()
	image.Annotations = map[string]string{
		"io.containerd.image.name":          reference,
		"org.opencontainers.image.ref.name": reference[strings.LastIndexByte(reference, ':')+1:],
	}
	files.addJSON("index.json", "", v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{image}})
	docker.Config, docker.RepoTags = blobName(manifest.Config.Digest), []string{reference}
	files.addJSON("manifest.json", "", []any{docker})
	return files, nil
}

func (i Image) config() v1.ConfigFile {
	env := i.Env
	if faas.Lookup(env, "PATH") == "" {
		env = append([]string{defaultPath}, env...)
	}
	return v1.ConfigFile{
		Architecture: runtime.GOARCH,
		OS:           "linux",
		Created:      v1.Time{Time: time.Unix(fileTime, 0).UTC()},
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: i.Entrypoint, Cmd: i.Cmd, Env: env, User: i.User, WorkingDir: i.WorkingDir, Labels: i.Labels},
	}
}

func blobName(digest v1.Hash) string { return "blobs/sha256/" + digest.Hex }

// addJSON adds a document, which is named by its digest unless it has a name.
func (l *layout) addJSON(name string, mediaType types.MediaType, document any) v1.Descriptor {
	text, _ := json.Marshal(document) // these types always encode
	digest, size, _ := v1.SHA256(bytes.NewReader(text))
	*l = append(*l, layoutEntry{cmp.Or(name, blobName(digest)), entry{text: string(text)}})
	return v1.Descriptor{MediaType: mediaType, Size: size, Digest: digest}
}

func (l layout) writeTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, file := range l {
		if err := file.writeTo(archive, "/"+file.name); err != nil {
			return err
		}
	}
	return archive.Close()
}

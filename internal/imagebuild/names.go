package imagebuild

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

const maxNameLength = 200

// Find returns the archive that `reprise build` left in a data folder under NAME or NAME:TAG.
func Find(home, image string) (path string, found bool) {
	path, err := PathOf(home, image)
	if err != nil || home == "" {
		return "", false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	return path, true
}

// PathOf returns where Find looks for an image.
func PathOf(home, image string) (string, error) {
	repository, tag, err := splitName(image)
	if err != nil {
		return "", err
	}
	return filepath.Join(home, "images", url.PathEscape(repository), tag+".tar"), nil
}

// Reference returns the full name that containerd and Docker give an image when they import it:
// localhost/NAME:TAG, unless the name has a registry in it.
func Reference(image string) (string, error) {
	repository, tag, err := splitName(image)
	if err != nil {
		return "", err
	}
	if host, _, ok := strings.Cut(repository, "/"); !ok || host != "localhost" && !strings.ContainsAny(host, ".:") {
		repository = "localhost/" + repository
	}
	return repository + ":" + tag, nil
}

func splitName(image string) (repository, tag string, err error) {
	repository = image
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		repository, tag = image[:colon], image[colon+1:]
	}
	// The library alone refuses a name of one letter, and takes one that starts with a dot or a slash.
	_, err = name.NewTag("localhost/x/" + image[strings.IndexByte(repository, '/')+1:])
	if host, _, ok := strings.Cut(repository, "/"); ok && err == nil {
		_, err = name.NewRegistry(host)
	}
	for part := range strings.SplitSeq(repository, "/") {
		if err == nil && (part == "" || strings.ContainsAny(part[:1], "._-")) {
			err = os.ErrInvalid
		}
	}
	if err != nil || len(image) > maxNameLength || strings.HasSuffix(image, ":") {
		return "", "", fmt.Errorf("%.80q is not an image's name: use NAME or NAME:TAG, of at most %d lower-case letters, digits, dots and dashes", image, maxNameLength)
	}
	return repository, cmp.Or(tag, "latest"), nil
}

// ArchivePath returns the file that a reference names, if it names one.
func ArchivePath(reference string) (path string, ok bool) {
	for _, prefix := range []string{"oci-archive:", "docker-archive:", "file://"} {
		if path, ok := strings.CutPrefix(reference, prefix); ok {
			return path, true
		}
	}
	return reference, strings.HasPrefix(reference, "/") || strings.HasPrefix(reference, ".") ||
		!strings.Contains(reference, ":") && strings.HasSuffix(strings.TrimSuffix(reference, ".gz"), ".tar")
}

// Package blob keeps byte strings under keys, in a local folder or an S3 bucket.
//
// A key is a path of elements joined by slashes. An element is made of letters, digits and the
// characters "-_.=+@", and does not begin with a dot. No key may be a folder of another.
//
// A folder is read whole to be listed, unless all of it lies before the place where the listing
// starts. So a long series of keys is cheap to follow if it is spread over numbered folders.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"
)

// ErrNotFound means that nothing is stored under a key. It never stands for a missing bucket.
// It also is fs.ErrNotExist.
var ErrNotFound error = notFound{}

// ErrTooLong means that a blob exceeds the limit given to Read.
var ErrTooLong = errors.New("too long")

type notFound struct{}

func (notFound) Error() string { return "not in the store" }
func (notFound) Unwrap() error { return fs.ErrNotExist }

// An Entry describes a stored blob.
type Entry struct {
	Key      string
	Size     int64
	Modified time.Time // by the backend's clock
}

// A Backend holds blobs. It is safe for concurrent use, also by several processes.
type Backend interface {
	// Put stores the next size bytes of content, and replaces what the key held. Readers see all
	// of them or none, and they are durable on return. On its way to a bucket, content other than
	// a file or a *bytes.Reader passes through a temporary file.
	Put(ctx context.Context, key string, content io.Reader, size int64) error
	// Get gives ErrNotFound if the key holds nothing.
	Get(ctx context.Context, key string) (io.ReadCloser, error)
	// List gives the blobs whose keys begin with prefix and are greater than after, in byte order.
	// An error ends it. Blobs that come or go meanwhile may be left out.
	List(ctx context.Context, prefix, after string) iter.Seq2[Entry, error]
	// Folders gives the bare names of the folders directly in prefix, which is empty or ends with
	// a slash, in byte order. A folder may outlast its blobs.
	Folders(ctx context.Context, prefix string) ([]string, error)
	// Delete destroys a blob, with every earlier version of it. The blob need not exist.
	Delete(ctx context.Context, key string) error
}

// Open returns the backend at a location: a folder, or s3://BUCKET/PREFIX?endpoint=URL&region=R.
// It touches neither the disk nor the network.
func Open(location string) (Backend, error) {
	scheme, _, isURL := strings.Cut(location, "://")
	switch {
	case isURL && strings.EqualFold(scheme, "s3"):
		return openBucket(location)
	case isURL, location == "", strings.HasPrefix(strings.ToLower(location), "s3:"):
		return nil, errors.New("a store is a folder, or " + bucketSyntax)
	}
	return openFolder(location)
}

// Read returns a whole blob, or an error if it is longer than limit.
func Read(ctx context.Context, b Backend, key string, limit int64) ([]byte, error) {
	content, err := b.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is %w: over %d bytes", key, ErrTooLong, limit)
	}
	return data, nil
}

func copyExactly(w io.Writer, content io.Reader, size int64) error {
	n, err := io.CopyN(w, content, size)
	if n != size && (err == nil || err == io.EOF) {
		return fmt.Errorf("the content has %d bytes, not %d", n, size)
	}
	return err
}

const maxKey = 512

func validElement(name string) bool {
	return name != "" && name[0] != '.' && len(name) <= 255 && !strings.ContainsFunc(name, func(c rune) bool {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		return !alphanumeric && !strings.ContainsRune("-_.=+@", c)
	})
}

func validKey(key string) bool {
	for element := range strings.SplitSeq(key, "/") {
		if !validElement(element) {
			return false
		}
	}
	return len(key) <= maxKey
}

func checkKey(key string) error {
	if !validKey(key) {
		return fmt.Errorf("%q cannot be a key in a store", key)
	}
	return nil
}

// checkPrefix accepts whatever a key can begin with.
func checkPrefix(prefix string) error {
	if !validKey(prefix) && !validKey(prefix+"x") {
		return fmt.Errorf("%q cannot begin a key in a store", prefix)
	}
	return nil
}

func checkFolder(prefix string) error {
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		return fmt.Errorf("the folder %q does not end with a slash", prefix)
	}
	return checkPrefix(prefix)
}

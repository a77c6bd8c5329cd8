package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
)

// A bucket keeps each blob in an S3 object. One request writes it, which bounds it to 5 GiB.
type bucket struct {
	address
	client    minio.Core
	versioned atomic.Bool // known to be; a bucket that has versions can never go back
}

func (b *bucket) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := checkKey(key); err != nil {
		return err
	}
	u, err := prepare(content, size)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", b.url(key), err)
	}
	defer u.release()
	// The option only keeps the client from signing each chunk instead of the whole.
	_, err = b.client.PutObject(ctx, b.name, b.prefix+key, u, size, u.md5, u.sha256, minio.PutObjectOptions{DisableContentSha256: true})
	return b.explain("write", key, "s3:PutObject", err)
}

func (b *bucket) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	body, _, _, err := b.client.GetObject(ctx, b.name, b.prefix+key, minio.GetObjectOptions{})
	if code(err) == minio.NoSuchKey {
		return nil, fmt.Errorf("%s is %w %s", key, ErrNotFound, b.url(""))
	} else if err != nil {
		return nil, b.explain("read", key, "s3:GetObject and s3:ListBucket", err)
	}
	return &download{ReadCloser: body, bucket: b, key: key}, nil
}

func (b *bucket) List(ctx context.Context, prefix, after string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := checkPrefix(prefix); err != nil {
			yield(Entry{}, err)
			return
		}
		options := minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true}
		if after != "" {
			options.StartAfter = b.prefix + after
		}
		for object, err := range b.objects(ctx, options) {
			if err != nil {
				yield(Entry{}, b.explain("list", prefix, "s3:ListBucket", err))
				return
			}
			key := strings.TrimPrefix(object.Key, b.prefix)
			if validKey(key) && !yield(Entry{Key: key, Size: object.Size, Modified: object.LastModified}, nil) {
				return
			}
		}
	}
}

func (b *bucket) Folders(ctx context.Context, prefix string) ([]string, error) {
	if err := checkFolder(prefix); err != nil {
		return nil, err
	}
	var folders []string
	for object, err := range b.objects(ctx, minio.ListObjectsOptions{Prefix: b.prefix + prefix}) {
		if err != nil {
			return nil, b.explain("list", prefix, "s3:ListBucket", err)
		}
		name, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, b.prefix+prefix), "/")
		if isFolder && validElement(name) {
			folders = append(folders, name)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

// objects lists as the client does, but never lets a cancelled listing pass for a complete one.
func (b *bucket) objects(ctx context.Context, options minio.ListObjectsOptions) iter.Seq2[minio.ObjectInfo, error] {
	options.FetchOwner = new(false)
	return func(yield func(minio.ObjectInfo, error) bool) {
		for object := range b.client.ListObjectsIter(ctx, b.name, options) {
			if !yield(object, object.Err) || object.Err != nil {
				return
			}
		}
		if err := ctx.Err(); err != nil {
			yield(minio.ObjectInfo{}, err)
		}
	}
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	const needs = "s3:GetBucketVersioning and s3:DeleteObject, and where the bucket has versions " +
		"s3:ListBucketVersions and s3:DeleteObjectVersion"
	versions, err := b.versions(ctx, b.prefix+key)
	for _, version := range versions {
		failure := b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{VersionID: version})
		if c := code(failure); c != minio.NoSuchKey && c != minio.NoSuchVersion && failure != nil {
			err = failure
			break
		}
	}
	return b.explain("delete", key, needs, err)
}

// versions returns what has to be removed to destroy an object: the oldest first, so that an
// interrupted Delete does not bring an earlier version back.
func (b *bucket) versions(ctx context.Context, name string) ([]string, error) {
	if !b.versioned.Load() {
		versioning, err := b.client.GetBucketVersioning(ctx, b.name)
		if err != nil && code(err) != minio.NotImplemented {
			return nil, err
		}
		if versioning.Status == "" {
			return []string{""}, nil
		}
		b.versioned.Store(true)
	}
	var earlier, latest []string
	for object, err := range b.objects(ctx, minio.ListObjectsOptions{Prefix: name, WithVersions: true}) {
		switch {
		case err != nil:
			return nil, err
		case object.Key == name && object.IsLatest:
			latest = append(latest, object.VersionID)
		case object.Key == name:
			earlier = append(earlier, object.VersionID)
		}
	}
	return append(earlier, latest...), nil
}

// code returns the name that the server gave to an error.
func code(err error) string {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response.Code
}

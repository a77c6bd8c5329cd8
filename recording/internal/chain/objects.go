package chain

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/blob"
)

const (
	// maxObject is the most that an object holds, unless it is a file.
	maxObject = 32 << 20
	// maxOther is the most that a manifest or a catalog holds when it is opened.
	maxOther = 16 << 20
)

// OpenObject returns the stored bytes of the object that holds a part, or blob.ErrNotFound. In place
// of io.EOF the reader gives ErrDamaged, if they do not match their hash.
func (r *Reader) OpenObject(ctx context.Context, id uuid.UUID, p *Part) (io.ReadCloser, error) {
	key := r.Layout.Object(id, p)
	body, err := fromEither(r, r.Layout.Spooled(id, p.Object), key, func(b blob.Backend, key string) (io.ReadCloser, error) {
		return b.Get(ctx, key)
	})
	if err != nil {
		return nil, err
	}
	return &checked{ReadCloser: body, key: key, object: p.Object, hash: sha256.New()}, nil
}

type checked struct {
	io.ReadCloser
	key    string
	object Object
	hash   hash.Hash
	size   int64
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.hash.Write(p[:n])
	if c.size += int64(n); c.size > c.object.Size || err == io.EOF && Hash(c.hash.Sum(nil)) != c.object.Hash {
		return 0, fmt.Errorf("%s is %w: it does not match its hash; restore it from a backup", c.key, ErrDamaged)
	}
	return n, err
}

// ReadObject returns the checked bytes of the object that holds a part, which is not a file.
func (r *Reader) ReadObject(ctx context.Context, id uuid.UUID, p *Part) ([]byte, error) {
	if p.Object.Size > maxObject {
		return nil, fmt.Errorf("%s is %w: it takes over %d MiB", r.Layout.Object(id, p), ErrDamaged, maxObject>>20)
	}
	body, err := r.OpenObject(ctx, id, p)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := make([]byte, p.Object.Size+1) // so that the end is read
	for n := 0; ; {
		more, err := body.Read(data[n:])
		if n += more; err == io.EOF {
			return data[:p.Object.Size], nil
		} else if err != nil {
			return nil, err
		}
	}
}

// ReadSealed returns a part that is not a file, checked and still sealed. It needs no decryption key.
func (r *Reader) ReadSealed(ctx context.Context, id uuid.UUID, p *Part) ([]byte, error) {
	object, err := r.ReadObject(ctx, id, p)
	if err != nil {
		return nil, err
	}
	return object[p.Offset:][:p.Size], nil
}

// Unseal opens what ReadSealed returned.
func (r *Reader) Unseal(kind Kind, sealed []byte) ([]byte, error) {
	if kind == Segment || kind == Pack {
		return r.Keys.Open(kind.Label(), sealed, parts.MaxSize)
	}
	return r.Keys.Open(kind.Label(), sealed, maxOther)
}

// ReadPart returns the content of a part that is not a file.
func (r *Reader) ReadPart(ctx context.Context, id uuid.UUID, p *Part) ([]byte, error) {
	sealed, err := r.ReadSealed(ctx, id, p)
	if err != nil {
		return nil, err
	}
	data, err := r.Unseal(p.Kind, sealed)
	if err != nil {
		return nil, fmt.Errorf("cannot open a %s in %s: %w", p.Kind.Label(), r.Layout.Object(id, p), err)
	}
	return data, nil
}

// OpenFile returns a file as a stream of frames. Only the file's own SHA-256 proves that they are the
// right ones, since a reader of frames stops before the object's hash can be checked.
func (r *Reader) OpenFile(ctx context.Context, id uuid.UUID, p *Part) (io.ReadCloser, error) {
	body, err := r.OpenObject(ctx, id, p)
	if err != nil {
		return nil, err
	}
	frames, err := r.Keys.OpenStream(File.Label(), body)
	if err != nil {
		body.Close()
		return nil, fmt.Errorf("cannot open the file in %s: %w", r.Layout.Object(id, p), err)
	}
	return struct {
		io.Reader
		io.Closer
	}{frames, body}, nil
}

package s3auth

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxChunk bounds memory: a chunk's signature comes before it, so the whole of it has to be held.
	maxChunk    = 16 << 20
	maxTrailers = 8 << 10
)

// ErrChunk means that a body's chunks are malformed, or not signed as its request was.
var ErrChunk = errors.New("bad chunk")

// SignsChunks reports whether the body is in chunks whose signatures depend on this one.
func (s *Signature) SignsChunks() bool { return strings.HasPrefix(s.Payload, "STREAMING-"+algorithm) }

// ResignChunks checks a body whose chunks are signed on from old, and returns it signed on from
// renewed. Its length stays the same. No byte is passed on before it is checked.
func ResignChunks(body io.Reader, old, renewed *Signature, secret string) io.Reader {
	return &resigner{
		in: bufio.NewReader(body), trailers: strings.HasSuffix(old.Payload, "-TRAILER"),
		old:     chain{old, old.signingKey(secret), hex.EncodeToString(old.value)},
		renewed: chain{renewed, renewed.signingKey(secret), hex.EncodeToString(renewed.value)},
	}
}

// A chain makes signatures that each cover the one before.
type chain struct {
	seed *Signature
	key  []byte
	last string
}

func (c *chain) next(kind string, digests ...string) string {
	c.last = hex.EncodeToString(mac(c.key, c.seed.text(algorithm+kind, append([]string{c.last}, digests...)...)))
	return c.last
}

type resigner struct {
	in           *bufio.Reader
	old, renewed chain
	trailers     bool

	buffer []byte
	ready  []byte // the part of buffer that is still to be read
	err    error  // what follows that
}

func (r *resigner) Read(p []byte) (int, error) {
	for len(r.ready) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.ready, r.err = r.chunk()
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// chunk returns the next chunk. The last comes with all that follows it, and io.EOF.
func (r *resigner) chunk() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("%w: its head is incomplete: %v", ErrChunk, err)
	}
	digits, signature, _ := bytes.Cut(line, []byte(";chunk-signature="))
	size, err := strconv.ParseUint(string(digits), 16, 32)
	if err != nil || size > maxChunk {
		return nil, fmt.Errorf("%w: it must have a size of at most %d MiB, and a signature", ErrChunk, maxChunk>>20)
	}
	signatureAt, dataAt := len(line)-len(signature), len(line)
	r.buffer = append(r.buffer[:0], line...)
	if size > 0 {
		r.buffer = slices.Grow(r.buffer, int(size)+2)[:dataAt+int(size)+2]
		if _, err := io.ReadFull(r.in, r.buffer[dataAt:]); err != nil {
			return nil, fmt.Errorf("%w: it is incomplete: %v", ErrChunk, err)
		}
	}
	err = r.replace(r.buffer[signatureAt:dataAt], "-PAYLOAD", emptyPayload, digest(r.buffer[dataAt:][:size]))
	if err != nil {
		return nil, err
	} else if size > 0 {
		return r.buffer, nil
	}
	end, err := r.end()
	if err != nil {
		return nil, err
	}
	return append(r.buffer, end...), io.EOF
}

// end returns what follows the last chunk. SDKs differ in how they end its lines, and that is kept.
func (r *resigner) end() ([]byte, error) {
	end, err := io.ReadAll(io.LimitReader(r.in, maxTrailers+1))
	if err != nil {
		return nil, err
	} else if len(end) > maxTrailers {
		return nil, fmt.Errorf("%w: the trailers take over %d bytes", ErrChunk, maxTrailers)
	} else if !r.trailers {
		return end, nil
	}
	trailers, signature, _ := bytes.Cut(end, []byte("x-amz-trailer-signature:"))
	var signed []byte
	for line := range bytes.Lines(trailers) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			signed = append(append(signed, line...), '\n')
		}
	}
	return end, r.replace(signature, "-TRAILER", digest(signed))
}

// replace checks the signature in field, and overwrites it with the new one.
func (r *resigner) replace(field []byte, kind string, digests ...string) error {
	field = bytes.TrimSpace(field)
	if !hmac.Equal(field, []byte(r.old.next(kind, digests...))) {
		return fmt.Errorf("%w: its signature does not match", ErrChunk)
	}
	copy(field, r.renewed.next(kind, digests...))
	return nil
}

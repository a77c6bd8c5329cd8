// Package message takes apart an HTTP/1 request or response that a replay has recomputed. Where the
// message ends is known already, so only a chunked body needs decoding.
package message

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
)

// maxHead bounds a head. What goes beyond it counts as the body.
const maxHead = 1 << 20

// ErrChunks means that a chunked body could not be decoded from some place on.
var ErrChunks = errors.New("the body's chunks are malformed")

// Split returns a writer for the raw bytes of one message, which may be cut short. It passes on the
// head with its empty line, unless the message is empty, and then the body without its chunking.
// Close waits for that, and gives any error from it.
func Split(head func([]byte) error, body io.Writer) io.WriteCloser {
	r, w := io.Pipe()
	s := &splitter{w, make(chan error, 1)}
	go func() {
		err := split(bufio.NewReaderSize(r, 64<<10), head, body)
		if err == nil || errors.Is(err, ErrChunks) {
			_, _ = io.Copy(io.Discard, r) // trailers, or what cannot be decoded
		}
		r.CloseWithError(err)
		s.done <- err
	}()
	return s
}

type splitter struct {
	*io.PipeWriter
	done chan error
}

func (s *splitter) Close() error {
	_ = s.PipeWriter.Close()
	return <-s.done
}

func split(in *bufio.Reader, pass func([]byte) error, body io.Writer) error {
	head := readHead(in)
	if len(head) == 0 {
		return nil
	}
	if err := pass(head); err != nil {
		return err
	}
	if !isChunked(head) {
		_, err := io.Copy(body, in)
		return err
	}
	_, err := io.Copy(body, chunks{httputil.NewChunkedReader(in)})
	return err
}

func readHead(in *bufio.Reader) (head []byte) {
	for begun := false; len(head) < maxHead; {
		line, err := in.ReadSlice('\n')
		head = append(head, line...)
		ended := bytes.HasSuffix(head, []byte("\n\r\n")) || bytes.HasSuffix(head, []byte("\n\n"))
		// Empty lines may come before a request.
		if begun = begun || len(bytes.TrimSpace(line)) > 0; begun && ended || err != nil && err != bufio.ErrBufferFull {
			break
		}
	}
	return head
}

func isChunked(head []byte) (chunked bool) {
	for line := range bytes.Lines(bytes.ToLower(head)) {
		if codings, ok := bytes.CutPrefix(line, []byte("transfer-encoding:")); ok {
			chunked = bytes.HasSuffix(bytes.TrimSpace(codings), []byte("chunked"))
		}
	}
	return chunked
}

// chunks ends quietly where a message was cut short.
type chunks struct{ io.Reader }

func (c chunks) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		return n, io.EOF
	}
	return n, fmt.Errorf("%w: %w", ErrChunks, err)
}

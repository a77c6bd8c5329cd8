package keyring

import (
	"crypto/cipher"
	"io"
	"io/fs"
)

// A stream is chunks of chunkSize bytes, and then a shorter one, which may be empty.
const chunkSize = 64 << 10

// SealStream returns a writer that encrypts to w, without compressing. Close writes the end of the
// stream, and leaves w open.
func (r *Ring) SealStream(label string, w io.Writer) (io.WriteCloser, error) {
	header, aead, err := r.sender(streamFormat, label)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(header); err != nil {
		return nil, err
	}
	return &sealer{to: w, aead: aead, chunk: make([]byte, 0, chunkSize+tagSize)}, nil
}

type sealer struct {
	to     io.Writer
	aead   cipher.AEAD
	chunk  []byte
	number uint64
	err    error
}

func (s *sealer) Write(p []byte) (written int, err error) {
	for written < len(p) && s.err == nil {
		n := min(len(p)-written, chunkSize-len(s.chunk))
		s.chunk = append(s.chunk, p[written:written+n]...)
		written += n
		if len(s.chunk) == chunkSize {
			s.err = s.flush()
		}
	}
	return written, s.err
}

func (s *sealer) flush() error {
	_, err := s.to.Write(s.aead.Seal(s.chunk[:0], nonce(s.number, len(s.chunk) < chunkSize), s.chunk, nil))
	s.chunk = s.chunk[:0]
	s.number++
	return err
}

func (s *sealer) Close() error {
	if s.err != nil {
		return s.err
	}
	s.err = fs.ErrClosed
	return s.flush()
}

// OpenStream undoes SealStream. The reader gives only bytes that are authentic, and io.EOF only at
// the true end; otherwise ErrDamaged, or the error of sealed.
func (r *Ring) OpenStream(label string, sealed io.Reader) (io.Reader, error) {
	buffer := make([]byte, chunkSize+tagSize)
	header, err := fill(sealed, buffer[:headerSize])
	if err != nil {
		return nil, err
	}
	if len(header) < headerSize {
		return nil, errCutShort
	}
	aead, err := r.receiver(streamFormat, label, header)
	if err != nil {
		return nil, err
	}
	return &opener{from: sealed, aead: aead, buffer: buffer}, nil
}

type opener struct {
	from   io.Reader
	aead   cipher.AEAD
	buffer []byte
	unread []byte
	number uint64
	err    error // comes after unread
}

func (o *opener) Read(p []byte) (int, error) {
	if len(o.unread) == 0 && o.err == nil {
		o.unread, o.err = o.next()
	}
	if len(o.unread) == 0 {
		return 0, o.err
	}
	n := copy(p, o.unread)
	o.unread = o.unread[n:]
	return n, nil
}

func (o *opener) next() ([]byte, error) {
	chunk, err := fill(o.from, o.buffer)
	if err != nil {
		return nil, err
	}
	if len(chunk) < tagSize {
		return nil, errCutShort
	}
	last := len(chunk) < len(o.buffer)
	if chunk, err = o.aead.Open(chunk[:0], nonce(o.number, last), chunk, nil); err != nil {
		return nil, errForged
	}
	o.number++
	if last {
		return chunk, io.EOF
	}
	return chunk, nil
}

// fill reads until the buffer is full or r has ended.
func fill(r io.Reader, buffer []byte) ([]byte, error) {
	n, err := io.ReadFull(r, buffer)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		err = nil
	}
	return buffer[:n], err
}

package export

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
)

// scratch is a Storage in a temporary file. It is encrypted with a key that is never stored, so that
// a copy on its way from a store to a store never lies in the clear. Each byte is written once
// between two calls of Truncate.
type scratch struct {
	file  *os.File
	block cipher.Block
}

func newScratch() (*scratch, error) {
	file, err := os.CreateTemp("", "reprise-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Windows refuses, until it is closed
	return &scratch{file: file}, nil
}

func (s *scratch) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

func (s *scratch) Truncate(size int64) (err error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it does not fail
	s.block, err = aes.NewCipher(key)
	return errors.Join(err, s.file.Truncate(size))
}

func (s *scratch) crypt(to, from []byte, offset int64) {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(s.block, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:offset%aes.BlockSize])
	stream.XORKeyStream(to, from)
}

func (s *scratch) WriteAt(p []byte, offset int64) (int, error) {
	sealed := make([]byte, len(p))
	s.crypt(sealed, p, offset)
	return s.file.WriteAt(sealed, offset)
}

func (s *scratch) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(p, offset)
	if n > 0 {
		s.crypt(p[:n], p[:n], offset)
	}
	return n, err
}

package blob

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"os"
)

// An upload is the content of a Put, in a form that can be sent again. Its digests go ahead of it,
// since a server may otherwise keep the first half of a request that broke off.
type upload struct {
	*io.SectionReader
	md5, sha256 string
	staged      *os.File // holds a content that could be read only once
}

func prepare(content io.Reader, size int64) (u *upload, err error) {
	u = &upload{}
	weak, strong := md5.New(), sha256.New()
	sink := io.MultiWriter(weak, strong)
	if u.SectionReader = section(content, size); u.SectionReader == nil {
		if u.staged, err = os.CreateTemp("", "reprise-upload-"); err != nil {
			return nil, err
		}
		os.Remove(u.staged.Name()) // where the system allows it, so that a kill leaves nothing
		u.SectionReader, sink = io.NewSectionReader(u.staged, 0, size), io.MultiWriter(sink, u.staged)
	}
	if err := copyExactly(sink, content, size); err != nil {
		u.release()
		return nil, err
	}
	u.md5, u.sha256 = base64.StdEncoding.EncodeToString(weak.Sum(nil)), hex.EncodeToString(strong.Sum(nil))
	return u, nil
}

// section returns the next size bytes of content, or nil if reading them would use them up.
func section(content io.Reader, size int64) *io.SectionReader {
	file, ok := content.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return io.NewSectionReader(file, start, size)
}

func (u *upload) release() {
	if u.staged != nil {
		u.staged.Close()
		os.Remove(u.staged.Name())
	}
}

// A download names its blob in errors. It hides io.ErrUnexpectedEOF, by which a broken connection
// would be taken for a blob that is cut short.
type download struct {
	io.ReadCloser
	bucket *bucket
	key    string
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the connection broke")
	}
	if err != nil && err != io.EOF {
		err = d.bucket.explain("read", d.key, "", err)
	}
	return n, err
}

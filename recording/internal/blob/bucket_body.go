package blob

import (
	"errors"
	"fmt"
	"io"
	"sync"
)

// An upload stands between the content of a Put and the client, which would close the content,
// rewind it to its very start, and go on reading it after a failed request has returned.
type upload struct {
	mu      sync.Mutex
	content io.Reader // nil once the Put has ended
	size    int64
	sent    int64
	failure error // of the content
}

var errEnded = errors.New("the upload has ended")

// reader returns what to give to the client, which repeats a request if that can seek.
func (u *upload) reader() io.Reader {
	if seeker, ok := u.content.(io.Seeker); ok {
		if _, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			return rewindable{u}
		}
	}
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.content == nil {
		return 0, errEnded
	}
	if u.sent == u.size {
		return 0, io.EOF
	}
	n, err := u.content.Read(p[:min(int64(len(p)), u.size-u.sent)])
	u.sent += int64(n)
	if err == io.EOF && u.sent < u.size {
		err = fmt.Errorf("the content has %d bytes, not %d", u.sent, u.size)
	}
	if err != nil && err != io.EOF {
		u.failure = err
	}
	return n, err
}

// end lets go of the content, and returns the error that it gave.
func (u *upload) end() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.content = nil
	return u.failure
}

type rewindable struct{ *upload }

func (r rewindable) Seek(offset int64, whence int) (int64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.content == nil || offset != 0 || whence != io.SeekStart {
		return 0, errors.ErrUnsupported
	}
	_, err := r.content.(io.Seeker).Seek(-r.sent, io.SeekCurrent)
	r.sent, r.failure = 0, nil
	return 0, err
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

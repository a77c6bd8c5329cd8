package async

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/reprise-faas/reprise/provider/internal/durable"
)

// A file is a Call as one line of JSON, and then a body.
type file struct {
	Call
	io.Closer
	path string
	body *io.SectionReader
}

func writeFile(path string, c *Call, body io.Reader) (size int64, err error) {
	c.Format = durable.Format
	err = durable.Write(path, func(w io.Writer) error {
		if err := json.NewEncoder(w).Encode(c); err != nil {
			return err
		}
		size, err = io.Copy(w, body)
		return err
	})
	return size, err
}

func openFile(path string) (*file, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &file{Closer: opened, path: path}
	line, readErr := bufio.NewReader(opened).ReadBytes('\n')
	size, seekErr := opened.Seek(0, io.SeekEnd)
	if err := errors.Join(readErr, seekErr, durable.Decode(line, &f.Call)); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), opened.Close())
	}
	f.body = io.NewSectionReader(opened, int64(len(line)), size-int64(len(line)))
	return f, nil
}

// newBody returns a reader that starts at the body's first byte.
func (f *file) newBody() *io.SectionReader { return io.NewSectionReader(f.body, 0, f.body.Size()) }

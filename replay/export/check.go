package export

import (
	"fmt"
	"io"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
)

// check copies the file to nowhere. So a store gets nothing of one that is damaged or over a limit,
// and no reference to an object, which it would fetch from wherever the file says.
func (f *File) check(c *copier) error {
	return c.fromOrigin(recording.NewWriter(nowhere{}), f.Invocation)
}

// nowhere is a sink that keeps only the names of its files.
type nowhere map[string]bool

func (nowhere) Progress() parts.Progress             { return parts.Progress{} }
func (nowhere) AddPack(uint32, uint64, []byte) error { return nil }
func (n nowhere) HasFile(name string) bool           { return n[name] }
func (nowhere) Commit() error                        { return nil }
func (nowhere) Close() error                         { return nil }
func (nowhere) Drop()                                {}

func (nowhere) AddSegment(s *parts.Segment, events []byte) error {
	if len(events) > parts.MaxSize {
		return fmt.Errorf("the recording is %w: an event of log %d is too large", recording.ErrCorrupt, s.Log)
	}
	return nil
}

func (n nowhere) AddFile(name string, _ bool, pack func(io.Writer) error) error {
	n[name] = true
	return pack(io.Discard)
}

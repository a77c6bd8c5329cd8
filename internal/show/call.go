package show

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
)

// What is kept of a call's memory, which is more than is ever printed.
const (
	maxNotes    = 32
	maxNoteSize = 4096
)

type call struct {
	syscalls.Call
	entered       time.Duration
	before, after notes
	source        string // where its data is, if that is not in the log
}

// notes is memory that an event shows, in order.
type notes []note

type note struct {
	addr uint64
	data []byte
}

func (c *call) size() int {
	if c == nil {
		return 0
	}
	return callSize + len(c.source) + c.before.size() + c.after.size()
}

func (n notes) size() (total int) {
	for _, note := range n {
		total += noteSize + len(note.data)
	}
	return total
}

// add joins the pieces of one buffer, which share an address when they are input.
func (n *notes) add(addr uint64, data []byte, join bool) {
	if last := len(*n) - 1; join && last >= 0 && (*n)[last].addr == addr {
		(*n)[last].data = append((*n)[last].data, data[:min(len(data), maxNoteSize-len((*n)[last].data))]...)
	} else if len(*n) < maxNotes {
		*n = append(*n, note{addr, append([]byte(nil), data[:min(len(data), maxNoteSize)]...)})
	}
}

func (n notes) at(addr uint64) []byte {
	for _, note := range n {
		if note.addr == addr {
			return note.data
		}
	}
	return nil
}

func (n *Narrator) observe(c *call, e *recording.Event) {
	for i := range e.Effects {
		switch f := &e.Effects[i]; f.Op {
		case recording.Saw:
			c.before.add(f.Addr, f.Data, true)
		case recording.Write:
			c.after.add(f.Addr, f.Data, false)
		case recording.Copy:
			n.observeCopy(c, f)
		case recording.Keep:
			c.source = " [kept for reading back]"
		case recording.Received:
			n.Masker.Learn(string(c.after.at(f.Addr)))
		}
	}
	c.Before = func(addr uint64) []byte { return n.covered(c.before.at(addr)) }
	c.After = func(addr uint64) []byte { return n.covered(c.written(addr)) }
}

func (n *Narrator) observeCopy(c *call, f *recording.Effect) {
	// Bulk input is a Write and then Copies.
	addr := f.Addr
	if last := len(c.after) - 1; last >= 0 && c.after[last].addr+uint64(len(c.after[last].data)) == addr {
		addr = c.after[last].addr
	} else if last >= 0 && len(c.after[last].data) == maxNoteSize {
		return
	}
	var data []byte
	switch {
	case f.Source.Kind == recording.Pages && n.Recording != nil:
		if data = make([]byte, min(f.Size, maxNoteSize)); n.Recording.ReadPages(data, f.Offset) != nil {
			data = nil // its address is shown
		}
	case f.Source.Kind == recording.Shared:
		c.source = " [read back]"
	case f.Source.Kind == recording.Object && c.source == "":
		version, _, _ := strings.Cut(f.Source.Name, "&")
		c.source = fmt.Sprintf(" [%s from byte %d]", printable.Text(version), f.Offset)
	}
	c.after.add(addr, data, true)
}

// covered masks data before it is cut and quoted, after which a secret would be hard to know.
func (n *Narrator) covered(data []byte) []byte {
	if n.Masker != nil {
		data = bytes.Clone(data)
		n.Masker.Cover(data)
	}
	return data
}

// written also serves the calls that receive through iovecs, whose first write is their data.
func (c *call) written(addr uint64) []byte {
	switch syscalls.Name(c.Number) {
	case "readv", "preadv", "preadv2", "recvmsg":
		if addr == c.Args[1] && c.Result > 0 && len(c.after) > 0 {
			return c.after[0].data
		}
	}
	return c.after.at(addr)
}

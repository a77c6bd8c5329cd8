package operation

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// FramesType is the media type of a whole answer: values, output, remarks, and how it ended.
const FramesType = "application/vnd.reprise.frames"

// A Kind is the first byte of a frame. Four more give the length of the rest, big-endian.
type Kind byte

// The kinds of frame. A reader skips others.
const (
	FrameValue   Kind = 'v' // JSON
	FrameStdout  Kind = '1'
	FrameStderr  Kind = '2'
	FrameRemark  Kind = 'r' // text
	FrameOpening Kind = 'o' // a Subject; only from a worker to the service
	FrameEnd     Kind = 'e' // an End; without one, the answer was cut short
)

// maxNote bounds the frames that a reader holds whole.
const maxNote = 1 << 20

// ErrCut means that an answer has no end.
var ErrCut = errors.New("the answer was cut short")

// An End says how an operation ended.
type End struct {
	Code   Code   `json:"code,omitempty"`
	Error  string `json:"error,omitempty"`
	Status int    `json:"status,omitempty"` // of a recorded command
}

// EndOf returns the End for an operation's result.
func EndOf(err error) End {
	if status, ok := errors.AsType[ExitStatus](err); ok || err == nil {
		return End{Status: int(status)}
	}
	return End{Code: CodeOf(err), Error: err.Error()}
}

// Err undoes EndOf.
func (e End) Err() error {
	if e.Code != "" {
		return &Error{e.Code, e.Error}
	} else if e.Status != 0 {
		return ExitStatus(e.Status)
	}
	return nil
}

// A Frame is being read. Its content is valid until the next is.
type Frame struct {
	Kind Kind
	Size uint32
	io.Reader
}

// Decode reads a small frame's JSON.
func (f Frame) Decode(value any) error {
	return json.NewDecoder(io.LimitReader(f, maxNote)).Decode(value)
}

// ReadFrames calls visit with each frame before the end, and returns that.
func ReadFrames(r *bufio.Reader, visit func(Frame) error) (end End, err error) {
	var head [5]byte
	for {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return end, ErrCut
		}
		size := binary.BigEndian.Uint32(head[1:])
		content := &frameContent{r, int64(size)}
		f := Frame{Kind(head[0]), size, content}
		if f.Kind == FrameEnd {
			err = f.Decode(&end)
			return end, err
		}
		if err := visit(f); err != nil {
			return end, err
		} else if _, err := io.Copy(io.Discard, content); err != nil {
			return end, err
		}
	}
}

// frameContent is an io.LimitedReader that does not take a lost end for a whole one.
type frameContent struct {
	from io.Reader
	left int64
}

func (c *frameContent) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.EOF
	}
	n, err := c.from.Read(p[:min(int64(len(p)), c.left)])
	if c.left -= int64(n); err != nil && c.left > 0 {
		return n, ErrCut
	}
	return n, nil
}

// Receive passes an answer on to Streams, and returns the operation's result.
func Receive(r io.Reader, s Streams, value func(io.Reader) error) error {
	buffer := make([]byte, 32<<10)
	end, err := ReadFrames(bufio.NewReaderSize(r, 64<<10), func(f Frame) (err error) {
		switch f.Kind {
		case FrameValue:
			err = value(f)
		case FrameStdout:
			_, err = io.CopyBuffer(struct{ io.Writer }{s.Stdout}, f, buffer)
		case FrameStderr:
			_, err = io.CopyBuffer(struct{ io.Writer }{s.Stderr}, f, buffer)
		case FrameRemark:
			var text []byte
			text, err = io.ReadAll(io.LimitReader(f, maxNote))
			s.Remark(string(text))
		}
		return err
	})
	return cmp.Or(err, end.Err())
}

// WriteHead begins a frame.
func WriteHead(w io.Writer, kind Kind, size uint32) error {
	_, err := w.Write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, size))
	return err
}

// A Sender writes an operation's answer as frames. It is safe for concurrent use.
type Sender struct {
	mu  sync.Mutex
	out *bufio.Writer
}

// NewSender returns a Sender.
func NewSender(w io.Writer) *Sender { return &Sender{out: bufio.NewWriterSize(w, 64<<10)} }

// Streams returns those of an operation whose answer is sent.
func (s *Sender) Streams(input io.Reader) Streams {
	return Streams{
		Input: input, Stdout: stream{s, FrameStdout}, Stderr: stream{s, FrameStderr},
		Remark:  func(text string) { _ = s.send(FrameRemark, []byte(text)) }, // the error stays, for the next frame
		Opening: func(subject Subject) error { return s.sendJSON(FrameOpening, subject) },
	}
}

// Value sends one. Values may be many and small, so they alone wait for the buffer to fill.
func (s *Sender) Value(value any) error { return s.sendJSON(FrameValue, value) }

// End sends the operation's result.
func (s *Sender) End(result error) error { return s.sendJSON(FrameEnd, EndOf(result)) }

func (s *Sender) sendJSON(kind Kind, value any) error {
	var text bytes.Buffer
	if err := NewEncoder(&text).Encode(value); err != nil {
		return err
	}
	return s.send(kind, text.Bytes())
}

func (s *Sender) send(kind Kind, content []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = WriteHead(s.out, kind, uint32(len(content))) // the error stays
	if _, err := s.out.Write(content); err != nil || kind == FrameValue {
		return err
	}
	return s.out.Flush()
}

type stream struct {
	*Sender
	kind Kind
}

func (s stream) Write(p []byte) (int, error) {
	if err := s.send(s.kind, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// NewEncoder returns one that writes JSON as all of Reprise's output is.
func NewEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

package report

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/message"
	"github.com/reprise-faas/reprise/recording"
)

// margin is how much more of a body is held than is shown, so that a secret at the cut is seen whole.
const margin = 256 << 10

// A Message is a request or a response.
type Message struct {
	Line    string   `json:"line"` // the first
	Headers []Header `json:"headers"`
	Body    Body     `json:"body"`
}

// A Header is one field of a message's head.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Body has its start either as Text or as Binary.
type Body struct {
	Size    int64  `json:"size"`              // as it was sent, without chunking
	Unseen  int64  `json:"unseen,omitempty"`  // further bytes, which never were in the function's memory
	Decoded string `json:"decoded,omitempty"` // the Content-Encoding that was undone
	Text    string `json:"text,omitempty"`
	Binary  []byte `json:"base64,omitempty"`
	Cut     bool   `json:"cut"` // there is more
}

// A capture takes a message as it was on the wire, and holds its start.
type capture struct {
	io.WriteCloser
	limit      int
	head, body []byte
	size       int64
	broken     bool // the end is missing, or cannot be decoded
	decoded    string
	cut        bool
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func newCapture(limit int) *capture {
	c := &capture{limit: limit}
	c.WriteCloser = message.Split(func(head []byte) error { c.head = head; return nil }, writerFunc(func(p []byte) {
		c.body, c.size = append(c.body, p[:min(len(p), limit+margin-len(c.body))]...), c.size+int64(len(p))
	}))
	return c
}

func (c *capture) finish() {
	c.cut = c.Close() != nil || c.broken || c.size > int64(len(c.body))
	_, headers := parseHead(c.head)
	for _, h := range headers {
		if strings.EqualFold(h.Name, "Content-Encoding") {
			c.decompress(strings.ToLower(h.Value))
		}
	}
}

// decompress leaves a body as it is unless some of it can be decoded.
func (c *capture) decompress(encoding string) {
	var plain io.ReadCloser
	var err error
	switch packed := bytes.NewReader(c.body); encoding {
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(packed)
	case "deflate":
		plain, err = zlib.NewReader(packed)
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(64<<20)); err == nil {
			plain = decoder.IOReadCloser()
		}
	default:
		return
	}
	if err != nil {
		return
	}
	defer plain.Close()
	if body, err := io.ReadAll(io.LimitReader(plain, int64(c.limit+margin))); len(body) > 0 {
		c.body, c.decoded, c.cut = body, encoding, c.cut || err != nil || len(body) == c.limit+margin
	}
}

func parseHead(head []byte) (first string, headers []Header) {
	headers = []Header{}
	for line := range strings.Lines(strings.TrimSpace(string(head))) {
		if line = strings.TrimRight(line, "\r\n"); first == "" {
			first = line
		} else {
			name, value, _ := strings.Cut(line, ":")
			headers = append(headers, Header{name, strings.TrimSpace(value)})
		}
	}
	return first, headers
}

func (c *capture) message(m *mask.Masker, span recording.Span) *Message {
	if len(c.head) == 0 {
		return nil
	}
	line, headers := parseHead(c.head)
	for i, h := range headers {
		headers[i] = Header{m.Text(h.Name), m.Header(h.Name, h.Value)}
	}
	body := Body{Size: c.size, Unseen: span.Unseen, Decoded: c.decoded, Cut: c.cut}
	if isText(c.body) {
		text := m.Text(string(c.body))
		end := min(len(text), c.limit)
		for end > 0 && end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		body.Text, body.Cut = text[:end], c.cut || end < len(text)
	} else {
		m.Cover(c.body)
		body.Binary, body.Cut = c.body[:min(len(c.body), c.limit)], c.cut || len(c.body) > c.limit
	}
	return &Message{m.Target(line), headers, body}
}

// isText allows for a last character that is cut in two.
func isText(data []byte) bool {
	for len(data) > 0 && utf8.FullRune(data) {
		r, size := utf8.DecodeRune(data)
		if r == 0 || r == utf8.RuneError && size == 1 {
			return false
		}
		data = data[size:]
	}
	return true
}

package message

import (
	"errors"
	"strings"
	"testing"
)

const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n"

var messages = []struct {
	head, rest, body string
	err              error
}{
	{},
	{head: "HTTP/1.1 2"},
	{head: chunked},
	{head: "\r\n\r\nPOST / HTTP/1.1\nContent-Length: 4\n\n", rest: "\r\n\r\n", body: "\r\n\r\n"},
	{head: chunked, rest: "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: 1\r\n\r\n", body: "abc"},
	{head: chunked, rest: "2\r\nab\r\n5\r\ncd", body: "abcd"},
	{head: chunked, rest: "2\r\nab\r\nno size\r\nmore", body: "ab", err: ErrChunks},
}

func splitText(t *testing.T, text string) (head, body string, err error) {
	var b strings.Builder
	w := Split(func(h []byte) error { head = string(h); return nil }, &b)
	for i := range len(text) {
		if _, err := w.Write([]byte{text[i]}); err != nil {
			t.Fatal(err)
		}
	}
	err = w.Close()
	return head, b.String(), err
}

func TestSplit(t *testing.T) {
	for _, m := range messages {
		if head, body, err := splitText(t, m.head+m.rest); head != m.head || body != m.body || !errors.Is(err, m.err) {
			t.Errorf("%q: got %q, %q, %v", m.head+m.rest, head, body, err)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, m := range messages {
		f.Add(m.head + m.rest)
	}
	f.Fuzz(func(t *testing.T, text string) {
		head, body, _ := splitText(t, text)
		if !strings.HasPrefix(text, head) || !isChunked([]byte(head)) && head+body != text {
			t.Errorf("got %q and %q", head, body)
		}
	})
}

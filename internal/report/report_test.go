package report

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
)

const ms = time.Millisecond

func replayed(request, response string) Options {
	return Options{Masker: mask.New(), MaxBody: 100, Replay: func(in, out io.Writer) error {
		_, inErr := io.WriteString(in, request)
		_, outErr := io.WriteString(out, response)
		return errors.Join(inErr, outErr)
	}}
}

func TestTimeline(t *testing.T) {
	in := &recording.Invocation{Duration: 9 * ms, Status: 200, Outcome: recording.OutcomeOK, Timeline: []recording.Moment{
		{Kind: recording.MomentStdout, At: 1 * ms, Text: "\x1b[2Jchecking \"swordfish\""},
		{Kind: recording.MomentHTTP, At: 2 * ms, Duration: 1234567, Text: "GET http://h/?sig=1", Status: 404, Sent: 30, Received: 20_000, Guessed: true},
		{
			Kind: recording.MomentObjectRead, At: 4 * ms, Duration: ms, Text: "GET http://s3/b/k", Status: 206,
			Object: &recording.ObjectUse{Bucket: "b", Key: "k", Version: "v1", Offset: 5, Size: 1e8},
		},
		{Kind: recording.MomentStderr, At: 6 * ms, Text: "-----BEGIN PRIVATE KEY-----"},
		{Kind: recording.MomentStderr, At: 6 * ms, Text: "MIIEvQ"},
		{Kind: recording.MomentStderr, At: 6 * ms, Text: "-----END PRIVATE KEY-----"},
		{Kind: recording.MomentStderr, At: 10 * ms, Text: "access log"},
	}}
	o := replayed("POST /a HTTP/1.1\r\nAuthorization: Bearer swordfish\r\n\r\n{\"password\": \"p\"}",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nsword\r\n5\r\nfish\n\r\n0\r\n\r\n")
	const want = `     0.000 ms  request       POST /a HTTP/1.1
                             Authorization: Bearer ***

                             {"password": "***"}
     1.000 ms  stdout        \x1b[2Jchecking "***"
     2.000 ms  http?         GET http://h/?sig=*** -> 404 in 1.23ms (30 B sent, 20.0 kB received)
     4.000 ms  object-read   s3://b/k, version v1, 100.0 MB from byte 5
                             GET http://s3/b/k -> 206 in 1ms
     6.000 ms  stderr        -----BEGIN PRIVATE KEY-----
     6.000 ms  stderr        ***
     6.000 ms  stderr        -----END PRIVATE KEY-----
     9.000 ms  response      HTTP/1.1 200 OK
                             Transfer-Encoding: chunked

                             ***
    10.000 ms  stderr        access log

? Other calls were under way, and it may belong to one of them.
`
	if _, got, _ := strings.Cut(New(nil, in, o).Text(), "\n\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if o.Masker = nil; strings.Contains(New(nil, in, o).Text(), mask.Mark) {
		t.Error("something is masked with no masker")
	}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return "Content-Encoding: gzip\r\n\r\n" + packed.String()
}

func TestBodies(t *testing.T) {
	for name, c := range map[string]struct {
		rest string
		want Body
	}{
		"gzip":              {gzipped("token=abc"), Body{Text: "token=***", Decoded: "gzip"}},
		"gzip bomb":         {gzipped(strings.Repeat("x", 10<<20)), Body{Text: strings.Repeat("x", 100), Decoded: "gzip", Cut: true}},
		"not gzip":          {"Content-Encoding: gzip\r\n\r\nplain", Body{Text: "plain"}},
		"binary":            {"\r\n\x00token=abc", Body{Binary: []byte("\x00token=***")}},
		"character at cut":  {"\r\nx" + strings.Repeat("é", 60), Body{Text: "x" + strings.Repeat("é", 49), Cut: true}},
		"secret at the cut": {"\r\n" + strings.Repeat(" ", 90) + "AKIAIOSFODNN7EXAMPLE", Body{Text: strings.Repeat(" ", 90) + "***"}},
		"bad chunks":        {"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n", Body{Text: "a", Cut: true}},
	} {
		got := New(nil, &recording.Invocation{}, replayed("", "HTTP/1.1 200 OK\r\n"+c.rest)).Response.Body
		if got.Text != c.want.Text || !bytes.Equal(got.Binary, c.want.Binary) || got.Decoded != c.want.Decoded || got.Cut != c.want.Cut {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWithoutAReplayTheRequestComesFromTheLog(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "recording")
	w, err := recording.Create(dir, recording.Manifest{})
	if err != nil {
		t.Fatal(err)
	}
	log := w.AppendLog(1)
	offset, err := log.AddData([]byte("bulk, and the next request"))
	input := func(fd uint64, text string) []recording.Effect {
		return []recording.Effect{
			{Op: recording.Write, Addr: 100, Data: []byte(text)}, {Op: recording.Received, Addr: 100, Size: uint64(len(text)), Offset: fd},
		}
	}
	for _, effects := range [][]recording.Effect{input(5, "oldPUT / HTTP/1.1\r\n"), input(6, "other"), {
		{Op: recording.Write, Addr: 100, Data: []byte("\r\n")},
		{Op: recording.Copy, Addr: 102, Size: 26, Offset: offset, Source: recording.Source{Kind: recording.Pages}},
		{Op: recording.Received, Addr: 100, Size: 28, Offset: 5},
	}} {
		err = errors.Join(err, log.Append(&recording.Event{Kind: recording.Changes, Effects: effects}))
	}
	if err := errors.Join(err, log.Append(&recording.Event{Kind: recording.End}), log.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	r, err := recording.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()

	in := &recording.Invocation{Log: 1, Status: 200, Request: recording.Span{Descriptor: 5, First: 1, Last: 3, Skip: 3, Size: 22}}
	o := Options{MaxBody: 100, Replay: func(_, response io.Writer) error {
		_, _ = io.WriteString(response, "HTTP/1.1 200 OK\r\n\r\nwrong")
		return errors.New("diverged")
	}}
	got := New(r, in, o)
	if got.Replayed || got.Problem != "diverged" || got.Response != nil || got.Request.Line != "PUT / HTTP/1.1" ||
		got.Request.Body.Text != "bulk" || got.Request.Body.Cut {
		t.Errorf("%s", got.Text())
	}
	if in.Request.Size = 100; !New(r, in, o).Request.Body.Cut {
		t.Error("a request that is partly in the log passes for whole")
	}
}

func FuzzReport(f *testing.F) {
	f.Add("GET /\x1b HTTP/1.1\r\nA\r\n\r\n\u202e\xff", "HTTP/1.1 200 OK\r\n"+gzipped("a\rb"), "\x07\n")
	f.Add("\r\n", "HTTP/1.1 200 OK\r\nContent-Encoding: zstd\r\n\r\n\x28\xb5\x2f\xfd", "")
	f.Fuzz(func(t *testing.T, request, response, text string) {
		r := New(nil, &recording.Invocation{
			CallID: text, Target: text, Outcome: recording.Outcome(text), Detail: text,
			Timeline: []recording.Moment{{Kind: recording.MomentKind(text), Text: text, Object: &recording.ObjectUse{Key: text}}},
		}, replayed(request, response))
		shown := r.Text()
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }) {
			t.Fatalf("%q is not printable", shown)
		}
		if _, err := json.Marshal(r); err != nil {
			t.Fatal(err)
		}
	})
}

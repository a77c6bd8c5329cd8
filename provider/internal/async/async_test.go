package async

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func open(t *testing.T, dir string, invoke func(*Call, *io.SectionReader, http.ResponseWriter) bool) *Queue {
	q, err := Open(Config{Dir: dir, Invoke: invoke, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { q.Stop(); q.Wait() })
	return q
}

func TestAResultOutlivesARestart(t *testing.T) {
	var calls, posts atomic.Int32
	bodies := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if posts.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer server.Close()
	echo := func(_ *Call, body *io.SectionReader, w http.ResponseWriter) bool {
		_, _ = io.Copy(w, body)
		return calls.Add(1) > 1 // at first the function has no room
	}
	dir := t.TempDir()
	q := open(t, dir, echo)
	if err := q.Add(Call{Callback: server.URL, Local: true}, strings.NewReader("body\n")); err != nil {
		t.Fatal(err)
	}
	<-bodies
	q.Stop()
	q.Wait()
	open(t, dir, echo)
	if got := <-bodies; got != "body\n" || calls.Load() != 2 {
		t.Errorf("the callback has %q, after %d attempts at the call", got, calls.Load())
	}
}

func TestAFullQueueRefuses(t *testing.T) {
	q, c := open(t, t.TempDir(), nil), Call{Function: "f"}
	q.account(c.Name(), maxCalls, 0)
	if err := q.Add(c, http.NoBody); err == nil || !strings.Contains(err.Error(), "limit") || q.Length(c.Name()) != maxCalls {
		t.Error(err)
	}
}

func TestAStrangersCallbackStaysOffLoopback(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it has come") }))
	defer server.Close()
	request, _ := http.NewRequest("POST", strings.Replace(server.URL, "127.0.0.1", "localhost", 1), nil)
	if _, err := new(Queue).send(request, false); err == nil {
		t.Error("a name gets round the check")
	}
	for _, host := range []string{"127.0.0.1", "[::1]", "0.0.0.0", "[::ffff:127.0.0.1]", "169.254.0.1", "[fd00:ec2::254]"} {
		if checkCallback("http://"+host, false) == nil {
			t.Errorf("%s is allowed", host)
		}
	}
}

func FuzzOpenFile(f *testing.F) {
	f.Add(`{"format":1,"function":"f"}` + "\nbody")
	f.Add(`{"format":2}` + "\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "call")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := openFile(path)
		if err != nil {
			return
		}
		defer file.Close()
		_, want, _ := strings.Cut(text, "\n")
		if got, _ := io.ReadAll(file.newBody()); string(got) != want || file.Format != 1 {
			t.Errorf("the body is %q, in format %d", got, file.Format)
		}
	})
}

//go:build linux && amd64

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// A callServer is a server that is recorded into a store of its own.
type callServer struct {
	*e2etest.Process
	t      *testing.T
	home   string
	url    string
	client *http.Client
}

type callRow struct{ ID, Recording, Outcome string }

func startCallServer(t *testing.T, env []string, args ...string) *callServer {
	s := &callServer{t: t, home: e2etest.Dir(t), client: &http.Client{Transport: &http.Transport{}}}
	cmd := e2etest.Command{Env: append(env, "REPRISE_HOME="+s.home), Timeout: 3 * time.Minute}
	s.Process = cmd.Reprise(t, append([]string{"record", "--"}, args...)...).Start(t)
	s.url = serverURL(t, s.Line())
	return s
}

func startCallsFixture(t *testing.T, args ...string) *callServer {
	return startCallServer(t, nil, append([]string{e2etest.Need(t, e2etest.Python), "testdata/calls.py"}, args...)...)
}

// call sends its id as the body too.
func (s *callServer) call(path, id string) (string, error) {
	request, err := http.NewRequest(http.MethodPost, s.url+path, strings.NewReader(`"`+id+`"`))
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Call-Id", id)
	response, err := s.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (s *callServer) mustCall(path, id string) string {
	s.t.Helper()
	body, err := s.call(path, id)
	must(s.t, err)
	return body
}

func (s *callServer) stop() {
	s.client.CloseIdleConnections()
	s.Signal(unix.SIGTERM)
	s.Wait()
}

func (s *callServer) reprise(args ...string) e2etest.Result {
	s.t.Helper()
	return e2etest.Command{Env: []string{"REPRISE_HOME=" + s.home}}.Reprise(s.t, args...).Run(s.t)
}

// row waits until a call is listed.
func (s *callServer) row(id string) (row callRow) {
	s.t.Helper()
	await(s.t, "call "+id, func() bool { return json.Unmarshal([]byte(s.reprise("ls", "--json", id).Stdout), &row) == nil })
	return row
}

// checkResponse checks that a replay gave a body, and has all the phrases on stderr.
func checkResponse(t *testing.T, r e2etest.Result, body string, phrases ...string) {
	t.Helper()
	if r.Status != 0 || r.Stdout != body || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(r.Stderr, p) }) {
		t.Errorf("want %.200q and %q, got %v", body, phrases, r)
	}
}

func TestReplayOfCalls(t *testing.T) {
	t.Parallel()
	s := startCallsFixture(t)
	bodies := map[string]string{}
	for _, id := range []string{"first", "second", "chunked", "large"} { // on one connection
		bodies[id] = s.mustCall("/"+id, id)
		s.Line()
	}
	s.mustCall("/sendfile", "sendfile")
	s.Line()

	waited := make(chan string)
	go func() {
		body, _ := s.call("/wait", "wait")
		waited <- body
	}()
	s.Line()
	s.row("wait")
	checkResponse(t, s.reprise("replay", "wait"), "", "serving wait", "no response", "has not ended")
	checkRefusal(t, s.reprise("pin", "wait"), "still running")
	bodies["release"], bodies["wait"] = s.mustCall("/release", "release"), <-waited

	if _, err := s.call("/crash", "crash"); err == nil {
		t.Fatal("the server did not crash")
	}
	recorded := s.Wait()
	for id, body := range bodies {
		checkResponse(t, s.reprise("replay", id), body, "serving "+id, "status 200, outcome ok")
	}
	checkResponse(t, s.reprise("replay", "crash"), "", "serving crash", "outcome crash", "SIGSEGV")
	checkResponse(t, s.reprise("replay", "sendfile"), "", "10 bytes", "cannot be recomputed")

	second := s.row("second")
	r := s.reprise("replay", "--include", second.ID)
	if !strings.HasPrefix(r.Stdout, "HTTP/1.1 200") || !strings.HasSuffix(r.Stdout, "\r\n\r\n"+bodies["second"]) || strings.Count(r.Stderr, "serving") != 1 {
		t.Errorf("with its head: %v", r)
	}
	var report struct {
		ID           string
		Body, Stdout struct{ Text string }
	}
	must(t, json.Unmarshal([]byte(s.reprise("replay", "--json", "second").Stdout), &report))
	if report.ID != second.ID || report.Body.Text != bodies["second"] || report.Stdout.Text != "serving second\n" {
		t.Errorf("as JSON: %+v", report)
	}
	if whole := s.reprise("replay", second.Recording); whole.Status != recorded.Status || whole.Stdout != recorded.Stdout {
		t.Errorf("the whole recording: %v", whole)
	}
	checkRefusal(t, s.reprise("replay", "testdata"), "no call", "try ./testdata")
}

func TestReplayOfAForkedWorker(t *testing.T) {
	t.Parallel()
	s := startCallsFixture(t, "forking")
	s.mustCall("/", "elsewhere")
	s.client.CloseIdleConnections()
	s.mustCall("/", "earlier")
	body := s.mustCall("/", "later")
	s.stop()
	checkResponse(t, s.reprise("replay", "later"), body)

	// With too little memory for a replay, the parent's log is exported too.
	for memory, phrase := range map[string]string{"1GiB": "1 other call\n", "1MiB": "could not be replayed here"} {
		file := filepath.Join(e2etest.Dir(t), "call")
		checkResponse(t, s.reprise("export", "later", "-o", file, "--memory", memory), "", phrase)
		elsewhere := callServer{t: t, home: e2etest.Dir(t)}
		checkResponse(t, elsewhere.reprise("import", file), s.row("later").ID+"\n")
		checkResponse(t, elsewhere.reprise("replay", "later"), body)
	}
}

func TestReplayOfEachServersCalls(t *testing.T) {
	t.Parallel()
	for name, server := range echoServers(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startCallServer(t, nil, server(t, e2etest.Dir(t))...)
			loaded := make(chan error)
			go func() { loaded <- load(s.url) }()
			among := s.mustCall("/", "among")
			must(t, <-loaded)
			last := s.mustCall("/", "last")
			s.stop()
			for range 2 { // the second time from what the first has cached
				checkResponse(t, s.reprise("replay", "among"), among)
				checkResponse(t, s.reprise("replay", "last"), last)
			}
		})
	}
}

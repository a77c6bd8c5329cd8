//go:build linux && amd64

package e2elatency

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

const patience = 5 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantTexts(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q is missing in\n%s", text, got)
		}
	}
}

// onlyIfLong is for a case that repeats another with a slower program.
func onlyIfLong(t *testing.T, slow bool) {
	if slow && !e2etest.Long() {
		t.Skip("this is for make test-long")
	}
}

// longTool returns one of the interpreters that the long tests install.
func longTool(t *testing.T, version, program string) string {
	if !e2etest.Long() {
		t.Skipf("%s comes from conda-forge, which only make test-long needs", version)
	}
	return e2etest.Need(t, filepath.Join(e2etest.Root(t), ".tools", version, "bin", program))
}

func fixture(t *testing.T, name string) string {
	return filepath.Join(e2etest.Root(t), "internal", "e2elatency", "testdata", name)
}

// template returns the command that serves a folder's handler.
func template(t *testing.T, language, folder string) []string {
	templates := filepath.Join(e2etest.Root(t), "functions", "templates")
	if language == "node" {
		return []string{e2etest.Need(t, "node"), filepath.Join(templates, "node", "index.js"), folder}
	}
	return []string{e2etest.Need(t, e2etest.Python), "-B", filepath.Join(templates, "python", "index.py"), folder}
}

// A site is a data folder.
type site struct {
	e2etest.Command
	t           *testing.T
	recordFlags []string // for servers
}

func newSite(t *testing.T) site {
	return site{t: t, Command: e2etest.Command{Timeout: patience, Env: []string{
		"REPRISE_HOME=" + filepath.Join(e2etest.Dir(t), "home"), "PORT=0", "BIND_ADDRESS=127.0.0.1", "AWS_EC2_METADATA_DISABLED=true",
	}}}
}

func (s site) record(args ...string) (ref, stdout string) {
	s.t.Helper()
	s.Args = args
	ref, result := s.Record(s.t)
	if result.Status != 0 {
		s.t.Fatal(result)
	}
	return ref, result.Stdout
}

func (s site) try(args ...string) e2etest.Result {
	s.t.Helper()
	return s.Reprise(s.t, args...).Run(s.t)
}

func (s site) run(args ...string) string {
	s.t.Helper()
	result := s.try(args...)
	if result.Status != 0 {
		s.t.Fatal(result)
	}
	return result.Stdout
}

// refuses checks that a command fails, and says why.
func (s site) refuses(reason string, args ...string) {
	s.t.Helper()
	if result := s.try(args...); result.Status != 125 || !strings.Contains(result.Stderr, reason) {
		s.t.Errorf("%q is to be refused with %q: %v", args, reason, result)
	}
}

// ask runs a command with --json, and returns each of its values.
func ask[T any](s site, args ...string) (values []T) {
	s.t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(s.run(append(args, "--json")...))); decoder.More(); {
		values = append(values, *new(T))
		must(s.t, decoder.Decode(&values[len(values)-1]))
	}
	return values
}

// A server is a recorded function, and one connection to it.
type server struct {
	*e2etest.Process
	t      *testing.T
	url    string
	client http.Client
}

func (s site) serve(name string, argv ...string) *server {
	p := s.Reprise(s.t, slices.Concat([]string{"record", "--name", name}, s.recordFlags, []string{"--"}, argv)...).Start(s.t)
	return &server{p, s.t, "http://" + strings.TrimPrefix(p.Line(), "listening on "), http.Client{Transport: new(http.Transport)}}
}

// call sends a body if there is one. Headers are pairs of names and values.
func (s *server) call(id, target, body string, headers ...string) string {
	s.t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, s.url+target, strings.NewReader(body))
	must(s.t, err)
	for request.Header.Set("X-Call-Id", id); len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := s.client.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(s.t, err)
	return string(answer)
}

// stop repeats its signal, since Python sleeps through one that another thread than the main one has taken.
func (s *server) stop() {
	s.client.CloseIdleConnections()
	s.Signal(syscall.SIGTERM)
	again := time.AfterFunc(10*time.Second, func() { _ = syscall.Kill(s.Pid(), syscall.SIGTERM) })
	defer again.Stop()
	s.Wait()
}

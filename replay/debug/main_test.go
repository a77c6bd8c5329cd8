//go:build linux && amd64

package debug

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/dapclient"
	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

const patience = 3 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantTexts(t *testing.T, got string, texts ...string) {
	t.Helper()
	for rest, i := got, 0; i < len(texts); i++ {
		var found bool
		if _, rest, found = strings.Cut(rest, texts[i]); !found {
			t.Fatalf("%q is missing, or out of order, in\n%s", texts[i], got)
		}
	}
}

// tool returns one of the interpreters that the long tests install.
func tool(t *testing.T, version, program string) string {
	if !e2etest.Long() {
		t.Skipf("%s comes from conda-forge, which only make test-long needs", version)
	}
	return e2etest.Need(t, filepath.Join(e2etest.Root(t), ".tools", version, "bin", program))
}

// marked returns the number of the first line in a fixture that ends with a comment.
func marked(t *testing.T, fixture, comment string) int {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", fixture))
	must(t, err)
	for i, line := range strings.Split(string(text), "\n") {
		if strings.HasSuffix(line, "# "+comment) || strings.HasSuffix(line, "// "+comment) {
			return i + 1
		}
	}
	t.Fatalf("%s has no line that %s", fixture, comment)
	return 0
}

// A site is a data folder, and a copy of the fixtures that is removed before anything is debugged.
type site struct {
	e2etest.Command
	t        *testing.T
	fixtures string
}

func newSite(t *testing.T) site {
	s := site{t: t, fixtures: filepath.Join(e2etest.Dir(t), "code")}
	must(t, os.CopyFS(s.fixtures, os.DirFS("testdata")))
	s.Timeout, s.Env = patience, []string{
		"REPRISE_HOME=" + filepath.Join(e2etest.Dir(t), "home"), "PORT=0", "BIND_ADDRESS=127.0.0.1", "NODE_PATH=/usr/share/nodejs",
	}
	return s
}

func (s site) file(name string) string { return filepath.Join(s.fixtures, name) }

// record returns a command's recording and its output.
func (s site) record(args ...string) (string, e2etest.Result) {
	s.Args = args
	ref, result := s.Record(s.t)
	must(s.t, os.RemoveAll(s.fixtures))
	return ref, result
}

func (s site) try(input string, args ...string) e2etest.Result {
	s.t.Helper()
	s.Stdin = strings.NewReader(input)
	return s.Reprise(s.t, args...).Run(s.t)
}

func (s site) run(args ...string) string {
	s.t.Helper()
	result := s.try("", args...)
	if result.Status != 0 {
		s.t.Fatal(result)
	}
	return result.Stdout
}

// A server is being recorded into a site's store.
type server struct {
	*e2etest.Process
	site    site
	address string
}

func (s site) start(argv []string) server {
	p := s.Reprise(s.t, append([]string{"record", "--keyframe-spacing", "20ms", "--"}, argv...)...).Start(s.t)
	return server{p, s, strings.TrimPrefix(p.Line(), "listening on ")}
}

// call reports whether the answer is whole, and has status 200.
func (s server) call(id, path string) (ok bool) {
	request := &http.Request{URL: &url.URL{Scheme: "http", Host: s.address, Path: path}, Header: http.Header{"X-Call-Id": {id}}, Close: true}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

// stop first waits until some calls are listed.
func (s server) stop(ids ...string) {
	t := s.site.t
	for _, id := range ids {
		for began := time.Now(); !strings.Contains(s.site.run("ls", "--json", "--limit", "0"), `"callId":"`+id+`"`); time.Sleep(100 * time.Millisecond) {
			if time.Since(began) > patience {
				t.Fatalf("%s is not listed", id)
			}
		}
	}
	s.Signal(syscall.SIGHUP)
	s.Wait()
	must(t, os.RemoveAll(s.site.fixtures))
}

// serve records a server. It makes calls until one fails that keyframes precede, and then one to each of some
// paths that never answer. It returns the id of the failed call, and the ticket that the server drew for it.
func (s site) serve(argv []string, hanging ...string) (failed, ticket string) {
	const earlier, most = 150, 400
	t, server := s.t, s.start(argv)
	nextTicket := func() string {
		for {
			if ticket, ok := strings.CutPrefix(server.Line(), "ticket "); ok {
				return ticket
			}
		}
	}
	for i := 0; failed == ""; i++ {
		id := fmt.Sprint("call-", i)
		ok := server.call(id, "/order")
		if ticket = nextTicket(); !ok && i >= earlier {
			failed = id
		} else if i == most {
			t.Fatal("no call has failed")
		}
	}
	for _, path := range hanging {
		conn, err := net.Dial("tcp", server.address)
		must(t, err)
		fmt.Fprintf(conn, "GET /%s HTTP/1.1\r\nHost: test\r\nX-Call-Id: %[1]s\r\n\r\n", path)
		nextTicket()
		time.Sleep(300 * time.Millisecond) // for it to get from there to where it hangs
		must(t, conn.Close())
	}
	server.stop(append(hanging, failed)...)
	return failed, ticket
}

// An editor has a session of `reprise debug --dap`.
type editor struct {
	*dapclient.Client
	t       *testing.T
	fixture string
	stop    dap.StoppedEventBody
	frames  []dap.StackFrame
	own     dap.StackFrame // the first of those that is not folded
	output  map[string]string
}

func (s site) debug(fixture, ref string) *editor {
	t := s.t
	requests, toServer, err := os.Pipe()
	must(t, err)
	fromServer, responses, err := os.Pipe()
	must(t, err)
	s.Stdin, s.Stdout = requests, responses
	server := s.Reprise(t, "debug", ref, "--dap").Start(t)
	must(t, errors.Join(requests.Close(), responses.Close()))
	e := &editor{Client: dapclient.New(fromServer, toServer), t: t, fixture: fixture, output: map[string]string{}}
	e.Output = func(category, text string) { e.output[category] += text }
	t.Cleanup(func() {
		must(t, errors.Join(toServer.Close(), fromServer.Close()))
		if result := server.Wait(); result.Status != 0 {
			t.Error(result)
		}
	})
	must(t, e.Launch())
	return e
}

// move checks where and why a request stops.
func (e *editor) move(request, reason, comment string) {
	e.t.Helper()
	stop, err := e.Move(request, map[string]any{"threadId": e.stop.ThreadId})
	e.arrive(stop, err, reason, comment)
}

func (e *editor) arrive(stop dap.StoppedEventBody, err error, reason, comment string) {
	e.t.Helper()
	must(e.t, err)
	e.stop = stop
	if e.frames, err = e.Stack(stop.ThreadId); err != nil {
		e.t.Fatalf("%v, after %+v\n%v", err, stop, e.output)
	}
	e.own = e.frames[max(slices.IndexFunc(e.frames, func(f dap.StackFrame) bool { return f.PresentationHint != "subtle" }), 0)]
	text, err := dapclient.Ask[dap.SourceResponseBody](e.Client, "source", dap.SourceArguments{Source: e.own.Source})
	must(e.t, err)
	if line := strings.Split(text.Content, "\n")[e.own.Line-1]; stop.Reason != reason || !strings.HasSuffix(line, " "+comment) {
		e.t.Fatalf("stopped for %s (%s) at %s:%d: %s\nwant %s, at the line that %s\n%v", stop.Reason, stop.Text, e.own.Source.Path, e.own.Line, line, reason, comment, e.output)
	}
}

func (e *editor) locals() map[string]string {
	e.t.Helper()
	reference, err := e.Locals(e.own.Id)
	must(e.t, err)
	variables, err := e.Variables(reference)
	must(e.t, err)
	values := map[string]string{}
	for _, v := range variables {
		values[v.Name] = v.Value
	}
	return values
}

func (e *editor) wantValue(expression, want string) {
	e.t.Helper()
	if got, err := e.Evaluate(e.own.Id, expression); got.Result != want || err != nil {
		e.t.Fatalf("%s is %q (%v), want %q", expression, got.Result, err, want)
	}
}

// setBreakpoints names the file as an editor on another machine would.
func (e *editor) setBreakpoints(breakpoints ...dap.SourceBreakpoint) {
	e.t.Helper()
	body, err := dapclient.Ask[dap.SetBreakpointsResponseBody](e.Client, "setBreakpoints", dap.SetBreakpointsArguments{
		Source: dap.Source{Path: "/home/someone/project/" + e.fixture}, Breakpoints: breakpoints,
	})
	if err != nil || slices.ContainsFunc(body.Breakpoints, func(b dap.Breakpoint) bool { return !b.Verified }) {
		e.t.Fatalf("%+v, %v", body, err)
	}
}

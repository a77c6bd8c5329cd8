package e2eplatform

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/provider"
)

const patience = time.Minute

type object = map[string]any

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for something that happens by itself.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("still not so after %v: %s", patience, what)
		}
	}
}

func needContainers(t *testing.T) {
	t.Helper()
	e2etest.NeedRoot(t)
	e2etest.Need(t, "containerd")
	e2etest.Need(t, "runc")
}

// A platform is `reprise up`, as one client sees it.
type platform struct {
	t *testing.T
	*installation
	secret string // the password, or a token
}

type installation struct {
	provider.Addresses
	home      string
	namespace string // of commands, if not the default
	command   e2etest.Command
	process   *e2etest.Process // nil while it is stopped
}

// up starts one, which ends with the test. The test runs beside others.
func up(t *testing.T, flags ...string) platform {
	t.Helper()
	needContainers(t)
	t.Parallel()
	return upWith(t, nil, flags...)
}

func upWith(t *testing.T, environ []string, flags ...string) platform {
	t.Helper()
	p := platform{t: t, installation: &installation{home: filepath.Join(e2etest.Dir(t), "home")}}
	p.command = e2etest.Command{Env: append(environ, "REPRISE_HOME="+p.home, "REPRISE_LISTEN=127.0.0.1:0"), Timeout: time.Hour}.
		Reprise(t, append([]string{"up", "--json"}, flags...)...)
	p.start()
	password, err := os.ReadFile(p.PasswordFile)
	must(t, err)
	p.secret = string(password)
	return p
}

func (p platform) start() {
	p.t.Helper()
	process := p.command.Start(p.t)
	p.process = process
	p.t.Cleanup(func() {
		if p.process == process {
			p.stop()
		}
	})
	must(p.t, json.Unmarshal([]byte(process.Line()), &p.Addresses))
}

func (p platform) stop() {
	p.t.Helper()
	process := p.process
	p.process = nil
	process.Signal(unix.SIGTERM)
	if r := process.Wait(); r.Status != 0 || strings.Contains(r.Stderr, "level=ERROR") || strings.Contains(r.Stderr, "panic") {
		p.t.Errorf("the platform has not run cleanly: %v", r)
	} else if p.t.Failed() {
		containerd, _ := os.ReadFile(filepath.Join(p.home, "platform", "containerd", "containerd.log"))
		p.t.Logf("%s\n%s", r.Stderr, containerd[max(len(containerd)-3000, 0):])
	}
}

func (p platform) kill() {
	process := p.process
	p.process = nil
	process.Signal(unix.SIGKILL)
	process.Wait()
}

// in returns the platform for a subtest.
func (p platform) in(t *testing.T) platform { p.t = t; return p }

// as returns the platform for the holder of a token, or for "" a stranger.
func (p platform) as(secret string) platform { p.secret = secret; return p }

// A response has been read whole.
type response struct {
	*http.Response
	t    *testing.T
	body string
}

var client = http.Client{
	Timeout: 2 * patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// request makes one. The body is text, a reader, or a value for JSON. Headers are names and values in turn.
func (p platform) request(method, path string, body any, headers ...string) *http.Request {
	p.t.Helper()
	content, isReader := body.(io.Reader)
	if text, isText := body.(string); isText {
		content = strings.NewReader(text)
	} else if body != nil && !isReader {
		text, err := json.Marshal(body)
		must(p.t, err)
		content = bytes.NewReader(text)
	}
	request, err := http.NewRequest(method, p.Gateway+path, content)
	must(p.t, err)
	if p.secret != "" && !strings.HasPrefix(path, "/function/") && !strings.HasPrefix(path, "/async-function/") {
		request.SetBasicAuth("admin", p.secret)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return request
}

func (p platform) send(request *http.Request) response {
	p.t.Helper()
	r, err := client.Do(request)
	must(p.t, err)
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	must(p.t, err)
	return response{r, p.t, string(body)}
}

func (p platform) do(method, path string, body any, headers ...string) response {
	p.t.Helper()
	return p.send(p.request(method, path, body, headers...))
}

func (p platform) call(target string, headers ...string) response {
	p.t.Helper()
	return p.do("GET", "/function/"+target, nil, headers...)
}

// want checks the status, and that the body has some texts.
func (r response) want(status int, texts ...string) response {
	r.t.Helper()
	if r.StatusCode != status {
		r.t.Fatalf("%s %.100s gives %d, want %d: %.2000s", r.Request.Method, r.Request.URL.RequestURI(), r.StatusCode, status, r.body)
	}
	wantTexts(r.t, r.body, texts...)
	return r
}

func wantTexts(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Fatalf("%q is not in: %.3000s", text, got)
		}
	}
}

func (r response) invocation() string { return r.Header.Get("X-Reprise-Invocation") }

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %.1000s", err, text)
	}
	return value
}

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		values = append(values, decode[T](t, line))
	}
	return values
}

// deploy does as faas-cli does, and checks that the function serves.
func (p platform) deploy(name, image string, more object) {
	p.t.Helper()
	d := object{"service": name, "image": image}
	for key, value := range more {
		d[key] = value
	}
	r := p.do("PUT", "/system/functions", d)
	if r.StatusCode == http.StatusNotFound {
		r = p.do("POST", "/system/functions", d)
	}
	if r.want(http.StatusAccepted); strings.Contains(r.body, "still starting") {
		eventually(p.t, name+" serves", func() bool { return p.status(fmt.Sprint(name, ".", orDefault(d["namespace"]))).AvailableReplicas > 0 })
	} else if r.body != "" {
		p.t.Fatalf("%s\n%s", r.body, p.logs(name))
	}
}

func orDefault(namespace any) any {
	if namespace == nil {
		return "openfaas-fn"
	}
	return namespace
}

type functionStatus struct {
	Replicas, AvailableReplicas, InvocationCount int
}

func (p platform) status(name string) functionStatus {
	p.t.Helper()
	return decode[functionStatus](p.t, p.do("GET", "/system/function/"+name, nil).want(200).body)
}

func (p platform) scale(name string, replicas int) {
	p.t.Helper()
	p.do("POST", "/system/scale-function/"+name, object{"serviceName": name, "replicas": replicas}).want(202)
	eventually(p.t, "the replicas are there", func() bool { return p.status(name).AvailableReplicas == replicas })
}

func (p platform) logs(name string) string { return p.do("GET", "/system/logs?name="+name, nil).body }

// try runs a command on the platform's own data folder.
func (p platform) try(args ...string) e2etest.Result {
	p.t.Helper()
	if p.namespace != "" {
		args = append(args, "--namespace", p.namespace)
	}
	return runAt(p.t, p.home, args...)
}

func runAt(t *testing.T, home string, args ...string) e2etest.Result {
	t.Helper()
	return e2etest.Command{Env: []string{"REPRISE_HOME=" + home}, Timeout: 5 * patience}.Reprise(t, args...).Run(t)
}

func succeeded(t *testing.T, r e2etest.Result) string {
	t.Helper()
	if r.Status != 0 {
		t.Fatal(r)
	}
	return r.Stdout
}

func (p platform) reprise(args ...string) string {
	p.t.Helper()
	return succeeded(p.t, p.try(args...))
}

type row struct {
	ID, CallID, Function, Outcome, Detail, Path, Parent, Recording string
	Status                                                         int
	Recorded                                                       bool
}

func (p platform) ls(args ...string) []row {
	p.t.Helper()
	return decodeLines[row](p.t, p.reprise(append([]string{"ls", "--json", "--limit", "0"}, args...)...))
}

// ended waits until a call is listed with its end.
func (p platform) ended(id string) (call row) {
	p.t.Helper()
	eventually(p.t, "call "+id+" is listed", func() bool {
		rows := p.ls(id)
		if len(rows) > 0 {
			call = rows[0]
		}
		return len(rows) == 1 && call.Outcome != "running"
	})
	return call
}

// replays checks that a call's replay gives the body that its caller got.
func (p platform) replays(r response) {
	p.t.Helper()
	p.ended(r.invocation())
	if got := p.reprise("replay", r.invocation()); got != r.body {
		p.t.Fatalf("the replay gives %.500q, and the call gave %.500q", got, r.body)
	}
}

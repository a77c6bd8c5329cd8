//go:build linux && amd64

package report

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

const (
	callerSecret   = "the-callers-secret"
	functionSecret = "the-functions-secret"
)

var servers = map[string]func(*testing.T) []string{
	"threads":    func(t *testing.T) []string { return python(t, "threads") },
	"waitress":   func(t *testing.T) []string { return python(t, "waitress") },
	"node":       func(t *testing.T) []string { return []string{e2etest.Need(t, "node"), "testdata/server.js"} },
	"goroutines": func(t *testing.T) []string { return []string{e2etest.Go(t, "./testdata/goserver")} },
}

func python(t *testing.T, kind string) []string {
	python := e2etest.Need(t, e2etest.Python)
	if kind == "waitress" && e2etest.Cmd(python, "-c", "import waitress").Run(t).Status != 0 {
		e2etest.Lacks(t, "waitress")
	}
	return []string{python, "testdata/server.py", kind}
}

// A function is a server that is being recorded into a store of its own.
type function struct {
	*e2etest.Process
	t         *testing.T
	url, home string
	env       e2etest.Command
	client    *http.Client
}

func start(t *testing.T, server string) *function {
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(backend.Close)
	f := &function{t: t, home: e2etest.Dir(t), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	f.env = e2etest.Command{Timeout: 2 * time.Minute, Env: []string{
		"REPRISE_HOME=" + f.home, "BACKEND=" + backend.URL, "API_TOKEN=" + functionSecret,
	}}
	f.Process = f.env.Reprise(t, append([]string{"record", "--"}, servers[server](t)...)...).Start(t)
	f.url = f.Line()
	return f
}

// call puts a mark in the body, which the tracker does not look at, and returns whether it was answered.
func (f *function) call(ctx context.Context, path, mark string) bool {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, f.url+path, strings.NewReader(mark))
	request.Header.Set("X-Call-Id", "call-"+mark)
	request.Header.Set("Authorization", "Bearer "+callerSecret)
	response, err := f.client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil
}

func (f *function) crash() {
	f.call(f.t.Context(), "/crash", "crash")
	f.Wait()
}

func (f *function) show(mark string, flags ...string) string {
	f.t.Helper()
	r := f.env.Reprise(f.t, append([]string{"show", "call-" + mark}, flags...)...).Run(f.t)
	if r.Status != 0 {
		f.t.Fatal(r)
	}
	return r.Stdout
}

func TestMomentsFindTheirCalls(t *testing.T) {
	const alone, callers, each = 10, 4, 25
	for name := range servers {
		if name == "waitress" && !e2etest.Long() {
			continue // it is installed only for the long tests
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, name)
			calls := func(from, n int) {
				for i := range n {
					if !f.call(t.Context(), "/work", fmt.Sprint(from+i)) {
						t.Error("a call was not answered")
					}
				}
			}
			calls(0, alone)
			var load sync.WaitGroup
			for i := range callers {
				load.Go(func() { calls(alone+i*each, each) })
			}
			load.Wait()
			f.crash()

			s, err := store.Open(store.Config{Home: f.home})
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			right, wrong := 0, 0
			for i := range alone + callers*each {
				in, err := s.Find(t.Context(), fmt.Sprint("call-", i))
				if err != nil || in.Outcome != recording.OutcomeOK {
					t.Fatalf("call %d: %+v, %v", i, in, err)
				}
				// Where nothing has to be guessed, nothing may be wrong or missing.
				certain := i < alone || name == "threads"
				if certain && len(in.Timeline) != 3 {
					t.Errorf("call %d has %+v", i, in.Timeline)
				}
				for _, m := range in.Timeline {
					switch mark := m.Text[strings.LastIndexAny(m.Text, " /")+1:]; {
					case m.Kind == recording.MomentConnection && !certain: // Go dials some that it never uses
					case mark == fmt.Sprint(i):
						right++
					case certain || !m.Guessed:
						t.Errorf("call %d has %+v", i, m)
					default:
						wrong++
					}
				}
			}
			t.Logf("of %d moments in overlapping calls, %d are right and %d are wrong guesses", 3*callers*each, right-3*alone, wrong)
			if in, err := s.Find(t.Context(), "call-crash"); err != nil || in.Outcome != recording.OutcomeCrash {
				t.Errorf("the crash: %+v, %v", in, err)
			}
		})
	}
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		_, after, found := strings.Cut(rest, part)
		if rest = after; !found {
			t.Fatalf("%q is not where it belongs in\n%s", part, text)
		}
	}
}

func TestShow(t *testing.T) {
	t.Parallel()
	f := start(t, "threads")
	f.call(t.Context(), "/child", "one")
	var hung sync.WaitGroup
	hung.Go(func() { f.call(t.Context(), "/work", "hang") })
	for deadline := time.Now().Add(time.Minute); !strings.Contains(f.env.Reprise(t, "ls").Run(t).Stdout, "running"); {
		if time.Sleep(250 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the hung call is not listed")
		}
	}
	wantInOrder(t, f.show("hang"), "running", "exact", "begin hang", "/hang -> no answer", "running")
	f.crash()
	hung.Wait()

	wantInOrder(t, f.show("one"), "call-one", "ok, status 200", "exact", "POST /child", "Authorization: Bearer ***", "begin one",
		"sh -> status 3", "from a child", "/one -> 200", "end one", "HTTP/1.1 200 OK", "one ***")
	wantInOrder(t, f.show("one", "--reveal"), callerSecret, functionSecret)
	wantInOrder(t, f.show("one", "--no-replay"), "none: --no-replay", "POST /child", "X-Call-Id: call-one", "end one", "status 200")
	wantInOrder(t, f.show("one", "--json"), `"replayed":true`, `"text":"one"`, `"text":"one ***"`, `"text":"begin one"`)
	wantInOrder(t, f.show("crash"), "crash: its process died of SIGABRT", "exact", "begin crash")
	events := f.show("one", "--events")
	wantInOrder(t, events, `"POST /child`, "+++ exited with 3", `"one ********************"`)
	if slices.ContainsFunc([]string{functionSecret, "begin hang"}, func(s string) bool { return strings.Contains(events, s) }) {
		t.Errorf("a secret, or another call, is in\n%s", events)
	}

	// The index still has the timeline.
	objects, _ := filepath.Glob(filepath.Join(f.home, "store", "default", "chains", "*", "objects"))
	for _, folder := range append(objects, filepath.Join(f.home, "spool")) {
		if err := os.RemoveAll(folder); err != nil {
			t.Fatal(err)
		}
	}
	wantInOrder(t, f.show("one"), "none: ", "POST /child", "end one", "status 200")
}

//go:build linux && amd64

package e2estore

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/audit"
)

// A scene is a site with the surroundings of the functions in testdata/notes.
type scene struct {
	*site
	folder, secret, token string
	rates                 *httptest.Server // their usual peer
	stranger, sealed      *httptest.Server // without TLS, and with it
}

var notes = map[string]program{
	"python": func(t testing.TB) []string { return templated(t, e2etest.Python, "python", "index.py") },
	"node":   func(t testing.TB) []string { return templated(t, "node", "node", "index.js") },
	"go":     func(t testing.TB) []string { return []string{e2etest.Go(t, "testdata/notes/go")} },
}

func templated(t testing.TB, runtime, language, server string) []string {
	root := e2etest.Root(t)
	return []string{
		e2etest.Need(t, runtime), filepath.Join(root, "functions", "templates", language, server),
		filepath.Join(root, "internal", "e2estore", "testdata", "notes", language),
	}
}

func newScene(s *site) *scene {
	dir := e2etest.Dir(s)
	c := &scene{folder: filepath.Join(dir, "notes"), secret: "key/" + rand.Text() + "+?", token: rand.Text()}
	peer := func(start func(*httptest.Server)) *httptest.Server {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, "thanks")
		}))
		server.EnableHTTP2 = true
		start(server)
		s.Cleanup(server.Close)
		return server
	}
	c.rates, c.stranger, c.sealed = peer((*httptest.Server).Start), peer((*httptest.Server).Start), peer((*httptest.Server).StartTLS)
	secretFile, authority := filepath.Join(dir, "secrets", "signing-key"), filepath.Join(dir, "authority.pem")
	must(s, os.MkdirAll(c.folder, 0o755))
	must(s, os.MkdirAll(filepath.Dir(secretFile), 0o755))
	must(s, os.WriteFile(secretFile, []byte(c.secret+"\n"), 0o600))
	must(s, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.sealed.Certificate().Raw}), 0o644))
	c.site = s.with("BIND_ADDRESS=127.0.0.1", "PORT=0", "NOTES="+c.folder, "SECRET_FILE="+secretFile, "PEER_CA="+authority,
		"RATES="+c.rates.URL, "RATES_TOKEN="+c.token)
	return c
}

// witnessed starts a function that the kernel watches.
func (c *scene) witnessed(server program, name string, flags ...string) *function {
	c.Helper()
	e2etest.NeedRoot(c)
	return c.record(server, append(flags, "--witness", "--name", name)...)
}

// must makes a call that has to succeed.
func (f *function) must(target, body string) call {
	f.t.Helper()
	c := f.post(target, body)
	if c.err != nil || c.status != http.StatusOK {
		f.t.Fatalf("%s gives %d, %v: %s", target, c.status, c.err, c.body)
	}
	return c
}

// ordinary makes calls on some connections at once. Every tenth asks the usual peer, with a credential.
func (f *function) ordinary(calls, connections int) {
	f.t.Helper()
	var senders sync.WaitGroup
	for range connections {
		senders.Go(func() {
			for i := range calls / connections {
				target := "/note"
				if i%10 == 3 {
					target += "?rate=1"
				}
				if c := f.post(target, noise(20+i%200)); c.err != nil || c.status != http.StatusOK {
					f.t.Errorf("%s gives %d, %v: %s", target, c.status, c.err, c.body)
					return
				}
			}
		})
	}
	senders.Wait()
}

const plantedScript = "#!/bin/sh\necho it ran\n"

func reportTo(peer *httptest.Server, encoding string) string {
	return "/report?" + url.Values{"to": {peer.URL + "/in"}, "as": {encoding}}.Encode()
}

func (s *site) audit(args ...string) *audit.Report {
	s.Helper()
	r := new(audit.Report)
	must(s, json.Unmarshal([]byte(s.run(append([]string{"audit", "--json"}, args...)...)), r))
	return r
}

// named returns the X-Call-Id of each call that a report has, in its order.
func named(r *audit.Report) (ids []string) {
	for _, e := range r.Episodes {
		ids = append(ids, e.CallID)
	}
	return ids
}

func episodeOf(t testing.TB, r *audit.Report, c call) *audit.Episode {
	t.Helper()
	i := slices.Index(named(r), c.id)
	if i < 0 {
		t.Fatalf("%s %s is not named:\n%s", c.id, c.target, r.Text())
	}
	return &r.Episodes[i]
}

// wantFinding requires one of a rule for a call, whose message has some words.
func wantFinding(t testing.TB, r *audit.Report, c call, rule string, words ...string) *audit.Finding {
	t.Helper()
	e := episodeOf(t, r, c)
	i := slices.IndexFunc(r.Findings, func(f audit.Finding) bool {
		return f.ID == e.ID && f.Rule == rule && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(f.Message, w) })
	})
	if i < 0 {
		t.Fatalf("%s has no finding of %s with %q:\n%s", c.target, rule, words, r.Text())
	}
	return &r.Findings[i]
}

func wantAct(t testing.TB, e *audit.Episode, kind, subject string) *audit.Act {
	t.Helper()
	i := slices.IndexFunc(e.Acts, func(a audit.Act) bool { return a.Kind == kind && strings.HasSuffix(a.Subject, subject) })
	if i < 0 {
		t.Fatalf("%s has no act %s %s among %+v", e.Path, kind, subject, e.Acts)
	}
	return &e.Acts[i]
}

func wantOnly(t testing.TB, r *audit.Report, calls ...call) {
	t.Helper()
	var want []string
	for _, c := range calls {
		want = append(want, c.id)
	}
	if !slices.Equal(named(r), want) {
		t.Fatalf("the audit names %q, and not %q:\n%.20000s", named(r), want, r.Text())
	}
}

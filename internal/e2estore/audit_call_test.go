//go:build linux && amd64

package e2estore

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/replay/audit"
)

func TestAuditFindsSecretsInEachEncoding(t *testing.T) {
	t.Parallel()
	s := newScene(newSite(t))
	f := s.witnessed(notes["go"], "notes")
	f.ordinary(100, 1)
	type leak struct {
		call
		words []string
	}
	var leaks []leak
	for i, encoding := range []string{"plain", "hex", "base64"} {
		padding := strings.Repeat("x", i)
		leaks = append(leaks,
			leak{f.must(reportTo(s.stranger, encoding), padding), []string{encoding, s.stranger.Listener.Addr().String()}},
			leak{f.must(reportTo(s.sealed, encoding), padding), []string{encoding, "inside TLS"}})
	}
	leaks = append(leaks,
		leak{f.must(reportTo(s.sealed, "header"), ""), []string{"inside TLS"}},
		leak{f.must(reportTo(s.rates, "hex"), ""), []string{s.rates.Listener.Addr().String()}},
		leak{f.must("/show?name=../secrets/signing-key", ""), []string{"to the caller"}})
	usual := f.must("/note?rate=1", "")
	f.stopClean()

	r := s.audit("--function", "notes")
	var calls []call
	for _, l := range leaks {
		wantFinding(t, r, l.call, "secret-sent", append(l.words, "signing-key")...)
		calls = append(calls, l.call)
	}
	wantOnly(t, r, calls...)

	// One call alone is judged as it is among all, and its credential is told without being a finding.
	alone := s.audit(usual.id)
	if wantAct(t, episodeOf(t, alone, usual), "leak", "$RATES_TOKEN"); len(alone.Findings) > 0 {
		t.Error(alone.Text())
	}
	alone = s.audit(leaks[6].id) // on a connection that others have used before
	wantFinding(t, alone, leaks[6].call, "secret-sent")
	e := episodeOf(t, alone, leaks[6].call)
	if a := wantAct(t, e, "request", s.sealed.URL+"/in"); !a.InsideTLS {
		t.Errorf("%+v", a)
	}
	if a := wantAct(t, e, "peer", s.sealed.Listener.Addr().String()); a.Sent < int64(len(s.secret)) || a.Received == 0 || e.Sent <= a.Sent || e.Received <= a.Received {
		t.Errorf("%+v of %+v", a, e)
	}
}

// Paths, headers and arguments come from whoever calls.
func TestAuditKeepsTextText(t *testing.T) {
	t.Parallel()
	const evil = "\x1b[2J\x1b]0;owned\a\u009b31m\u202e\x7f\xff\r\n\"};[link](1){0}&lt;\\N"
	s := newScene(newSite(t))
	f := s.witnessed(notes["go"], "no\x1b[1mtes")
	name := url.Values{"name": {evil + s.secret[4:len(s.secret)-2]}}.Encode()
	f.must("/save?"+name, plantedScript)
	request := f.request("/run?"+name, nil)
	request.Header.Set("X-Call-Id", "id\u009b\u202e\xff")
	request.URL.RawQuery += "&raw=\u009b\u202e&token=" + s.token
	if c := f.send(request); c.status != http.StatusOK {
		t.Fatalf("%+v", c)
	}
	peer := url.Values{"as": {"plain"}, "to": {s.stranger.URL + "/" + hex.EncodeToString([]byte(s.secret)) + "/" + base64.RawURLEncoding.EncodeToString([]byte(s.secret))}}
	leak := f.must("/report?"+peer.Encode(), "")
	f.stopClean()
	rules := filepath.Join(s.folder, "rules.yaml")
	must(t, os.WriteFile(rules, []byte(`{id: all, message: "\e[5m", when: "act.count > 0"}`), 0o600))

	for _, format := range []string{"text", "json", "sarif", "dot"} {
		for _, args := range [][]string{{"--rules", rules}, {s.ls()[1].ID}, {leak.id}} {
			r := s.try(append([]string{"audit", "--format", format}, args...)...)
			if r.Status != 0 || args[0] != leak.id && !strings.Contains(r.Stdout, "x1b") {
				t.Fatal(r)
			}
			texts := []string{strings.ReplaceAll(r.Stdout+r.Stderr, "\n", "")}
			if format == "json" || format == "sarif" { // also for whoever parses it
				texts = append(texts, stringsIn(t, r.Stdout)...)
			}
			for _, text := range texts {
				if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
					t.Fatalf("%s of %q has more than text: %q", format, args, text)
				}
			}
			for _, secret := range []string{s.token, s.secret, hex.EncodeToString([]byte(s.secret)), base64.RawURLEncoding.EncodeToString([]byte(s.secret))[:30]} {
				if strings.Contains(r.Stdout, secret) {
					t.Errorf("%s of %q shows %s:\n%s", format, args, secret, r.Stdout)
				}
			}
			checkMarkup(t, format, r.Stdout)
		}
	}
	if shown := s.run("audit", leak.id, "--reveal"); !strings.Contains(shown, hex.EncodeToString([]byte(s.secret))) {
		t.Error(shown)
	}
}

func stringsIn(t *testing.T, text string) (all []string) {
	if !json.Valid([]byte(text)) {
		t.Fatalf("this is no JSON: %s", text)
	}
	for tokens := json.NewDecoder(strings.NewReader(text)); ; {
		token, err := tokens.Token()
		if err != nil {
			return all
		} else if text, ok := token.(string); ok {
			all = append(all, text)
		}
	}
}

// checkMarkup requires that no recorded text has become a link, a placeholder or a statement.
func checkMarkup(t *testing.T, format, text string) {
	switch format {
	case "sarif":
		var log struct {
			Version string
			Runs    []struct {
				Results []struct{ Message struct{ Text string } }
			}
		}
		if must(t, json.Unmarshal([]byte(text), &log)); log.Version != "2.1.0" || len(log.Runs[0].Results) == 0 {
			t.Errorf("got %s", text)
		}
		for _, result := range log.Runs[0].Results {
			if bare := strings.NewReplacer(`\\`, "", `\[`, "", `\]`, "", "{{", "", "}}", "").Replace(result.Message.Text); strings.ContainsAny(bare, "[]{}") {
				t.Errorf("got %s", result.Message.Text)
			}
		}
	case "dot":
		var outside string
		for i, piece := range strings.Split(strings.NewReplacer(`\\`, "", `\"`, "").Replace(text), `"`) {
			if i%2 == 0 {
				outside += piece
			} else if strings.Contains(piece, `\N`) || strings.Contains(piece, "&lt;") {
				t.Errorf("Graphviz would expand %q", piece)
			}
		}
		if strings.Count(outside, "}") != 1 || strings.Contains(outside, "link") {
			t.Errorf("text has left its string: %s", text)
		}
	}
}

// A version of an object passes from one function to another, which leaves it in a file for a later call.
func TestAuditFollowsObjectsAndFiles(t *testing.T) {
	t.Parallel()
	s3 := s3test.New(t, s3test.Options{})
	must(t, s3.MakeBucket("data", true))
	_, err := s3.Client.PutObject(t.Context(), "data", "first", strings.NewReader("content"), 7, minio.PutObjectOptions{})
	must(t, err)
	s := newScene(newSite(t).with(append(s3.SDKEnv(s3.User), "S3_ENDPOINT="+s3.Endpoint)...))
	uploader := func(t testing.TB) []string {
		return []string{e2etest.Go(t, filepath.Join(e2etest.Root(t), "functions", "uploader", "go"))}
	}
	writer, reader, keeper := s.record(uploader, "--name", "writer"), s.record(uploader, "--name", "reader"), s.record(notes["go"], "--name", "keeper")
	superseded := writer.must("/copy?bucket=data&key=first&to=second", "")
	wrote := writer.must("/copy?bucket=data&key=first&to=second", "")
	copied := reader.must("/copy?bucket=data&key=second&to=third", "")
	read := writer.must("/read?bucket=data&key=third", "")
	reader.must("/read?bucket=data&key=first", "")
	keeper.must("/save?name=a", "old")
	saved, shown := keeper.must("/save?name=a", "new"), keeper.must("/show?name=a", "")
	for _, f := range []*function{writer, reader, keeper} {
		f.stopClean()
	}

	for _, subject := range []call{wrote, copied, read} {
		r := s.audit(subject.id, "--no-replay")
		wantOnly(t, r, wrote, copied, read)
		if !slices.ContainsFunc(r.Links, func(l audit.Link) bool {
			return l.Kind == "object" && l.From == r.Episodes[0].ID && l.To == r.Episodes[1].ID && l.Subject == "s3://data/second" && l.Version != "" && !l.Guessed
		}) || len(r.Links) != 2 {
			t.Errorf("the links are %+v", r.Links)
		}
	}
	wantOnly(t, s.audit(superseded.id, "--no-replay"), superseded)
	r := s.audit(copied.id)
	if a := wantAct(t, episodeOf(t, r, copied), "object-read", "s3://data/second"); a.Received != 7 || len(a.Stack) == 0 || r.Coverage.Replayed != 1 {
		t.Errorf("%+v\n%s", a, r.Text())
	}
	wantOnly(t, s.audit(saved.id), saved, shown)
	if graph := s.run("audit", shown.id, "--format", "dot"); !strings.Contains(graph, `[label="file `+s.folder[:20]) {
		t.Error(graph)
	}
}

func TestUsersRulesRunOverOldRecordings(t *testing.T) {
	t.Parallel()
	s := newScene(newSite(t))
	f := s.record(notes["go"], "--name", "notes")
	f.ordinary(60, 1)
	config, later := f.must("/save?name=app.conf", "x"), f.must("/save?name=b.conf", "")
	f.stopClean()
	wantOnly(t, s.audit())
	rules := filepath.Join(e2etest.Root(t), "internal", "e2estore", "testdata", "notes", "rules.yaml")
	r := s.audit("--rules", rules)
	wantOnly(t, r, config, later)
	wantStack(t, wantFinding(t, r, config, "config-written", "Settings are changed", "app.conf").Act, "save")
	wantOnly(t, s.audit("--rules", rules, "--since", s.ls()[0].Started.Format("2006-01-02T15:04:05.999999999Z07:00")), later)
	if s.try("audit", "--exit-code").Status != 0 || s.try("audit", "--exit-code", "--rules", rules).Status != 1 {
		t.Error("--exit-code does not tell")
	}

	// An export has no witness and no neighbours, and says so.
	file := filepath.Join(s.folder, "call.reprise")
	s.run("export", config.id, "-o", file)
	loose := s.audit(file, "--rules", rules)
	if wantFinding(t, loose, config, "config-written"); !strings.Contains(loose.Text(), "unwitnessed") || !strings.Contains(loose.Text(), "too few") {
		t.Error(loose.Text())
	}

	s.refuses([]string{"audit", "--rules", rules, "--rules", rules}, "config-written already")
	s.refuses([]string{"audit", "--rules", file}, file)
	s.refuses([]string{"audit", "--function", "nodes"}, "nodes", "notes")
	s.refuses([]string{"audit", "nothing"}, "nothing")
	s.refuses([]string{"audit", config.id, "--function", "notes"}, "either a call or a function")
	s.refuses([]string{"audit", "--since", "1h", "--until", "2h"}, "ends before it begins")
	s.refuses([]string{"audit", "--format", "xml"}, "sarif")
	s.refuses([]string{"audit", file, "--bundle", file + ".zip"}, "is in none")
}

func TestHoldAndBundle(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(site *site) {
		s := newScene(site)
		innocent, f := s.record(notes["go"], "--name", "innocent"), s.witnessed(notes["go"], "notes")
		innocent.ordinary(1, 1)
		f.ordinary(60, 1)
		leak := f.must(reportTo(s.stranger, "hex"), "")
		innocent.stopClean()
		f.stopClean()
		s.run("pin", leak.id) // which has no testimony
		bundle, public := filepath.Join(s.folder, "case.zip"), filepath.Join(s.folder, "public.keys")
		r := s.audit("--function", "notes", "--hold", "case-1", "--bundle", bundle)
		if wantOnly(s, r, leak); !r.Episodes[0].Witnessed {
			s.Error(r.Text())
		}
		s.refuses([]string{"audit", "--bundle", bundle}, "exists")
		s.refuses([]string{"erase", "--yes", leak.id}, "legal hold, case-1")
		s.refuses([]string{"hold", "case-2"}, "say what to hold")
		if kept := s.run("gc", "--max-age", "0s", "--keep-failures", "0s") + s.run("hold"); len(s.ls()) != 61 ||
			!strings.Contains(kept, "under a legal hold") || !strings.Contains(kept, r.Recordings[0].String()) {
			s.Fatalf("%d calls are left: %s", len(s.ls()), kept)
		}
		must(s, os.WriteFile(public, []byte(s.run("keys", "public")), 0o600))
		s.run("hold", "--release", "case-1")
		if s.run("gc", "--max-age", "0s"); len(s.ls()) != 1 {
			s.Errorf("%d calls are left", len(s.ls()))
		}

		// An auditor has no store, no network and no secret.
		auditor := newSite(s.T)
		auditor.launcher = []string{e2etest.Need(s, "unshare"), "--net"}
		if got := auditor.run("verify", "--bundle", bundle, "--keys", public); !strings.Contains(got, "whole: a report and 1 recording") {
			s.Error(got)
		}
		auditor.refuses([]string{"verify", "--bundle", bundle}, "reprise keys public")
		auditor.refuses([]string{"verify", "--bundle", public, "--keys", public}, "no evidence bundle")
		content, err := os.ReadFile(bundle)
		must(s, err)
		if strings.Contains(string(content), s.secret) {
			s.Error("the bundle has the secret")
		}
		must(s, os.WriteFile(bundle+".forged", []byte(strings.Replace(string(content), "secret-sent", "secret-kept", 1)), 0o600))
		if forged := auditor.try("verify", "--bundle", bundle+".forged", "--keys", public); forged.Status != 1 || !strings.Contains(forged.Stdout, "report.json") {
			s.Error(forged)
		}

		// With the full keys, the audit can be made again from it.
		unpacked := e2etest.Dir(s)
		if r := e2etest.Cmd(e2etest.Need(s, e2etest.Python), "-m", "zipfile", "-e", bundle, unpacked).Run(s); r.Status != 0 {
			s.Fatal(r)
		}
		again := auditor.audit("--store", filepath.Join(unpacked, "store"), "--keys", s.keysFile())
		if wantFinding(s, again, leak, "secret-sent"); len(again.Findings) != len(r.Findings) || again.Coverage.Witnessed != 61 {
			s.Error(again.Text())
		}
	})
}

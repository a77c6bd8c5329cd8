//go:build linux && amd64

package e2estore

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func newSecret() string { return rand.Text() }

func backwards(text string) string {
	b := []byte(text)
	slices.Reverse(b)
	return string(b)
}

// A plant has a different secret for each place, so that a find tells which has leaked.
type plant struct {
	search
	files string
}

func newPlant(t *testing.T) plant {
	p := plant{search{}, e2etest.Dir(t)}
	for _, place := range []string{
		"environment", "command", "header", "path", "query", "call id", "body", "log", "response",
		"small file", "large file", "mapped file", "file name",
	} {
		p.search[place] = newSecret()
	}
	p.files = filepath.Join(p.files, p.search["file name"])
	must(t, os.Mkdir(p.files, 0o755))
	for place, padding := range map[string]int{"small file": 0, "large file": 200 << 10, "mapped file": 20 << 10} {
		content := strings.Repeat("padding ", padding/8) + p.search[place]
		must(t, os.WriteFile(filepath.Join(p.files, place[:3]), []byte(content), 0o644))
	}
	time.Sleep(2100 * time.Millisecond) // only a file that has settled is referred to
	return p
}

// record has a function meet every secret. Its first call has those of a request.
func (p plant) record(s *site, flags ...string) (*function, []call) {
	server := func(t testing.TB) []string { return append(fixture(t), "--password="+p.search["command"]) }
	f := s.with("API_TOKEN="+p.search["environment"]).record(server, append(flags, "--keyframe-every=300ms")...)
	r := f.request("/log/"+p.search["path"]+"?access_token="+p.search["query"], strings.NewReader(`{"password": "`+p.search["body"]+`"}`))
	r.Header.Set("Authorization", "Bearer "+p.search["header"])
	r.Header.Set("X-Call-Id", p.search["call id"])
	calls := []call{
		f.send(r),
		f.post("/tell?log="+backwards(p.search["log"])+"&reply="+backwards(p.search["response"]), ""),
		f.post("/variable?name=API_TOKEN", ""),
		f.post("/read?path="+p.files+"/sma", ""),
		f.post("/read?path="+p.files+"/lar", ""),
		f.post("/map?path="+p.files+"/map", ""),
	}
	for range 4 { // for keyframes to take it all in
		calls = append(calls, f.post("/work", ""), f.post("/sleep?ms=100", ""))
	}
	return f, calls
}

func TestSecretsAreFoundInAPlainRecording(t *testing.T) {
	t.Parallel()
	p, dir := newPlant(t), filepath.Join(e2etest.Dir(t), "plain")
	f, _ := p.record(newSite(t), "-o", dir)
	f.stopClean()
	found := p.in(dir)
	for place := range p.search {
		if found[place] == "" {
			t.Errorf("the search does not find the secret of the %s", place)
		}
	}
}

func TestSecretsStaySealed(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(s *site) {
		p := newPlant(s.T)
		temporary := e2etest.Dir(s)
		s = s.with("TMPDIR=" + temporary)
		check := func(when string) {
			for place, path := range p.in(s.home, filepath.Dir(s.stored), temporary) {
				s.Errorf("%s, the secret of the %s lies in %s", when, place, path)
			}
		}
		if s.s3 != nil {
			s.s3.Stop()
		}
		f, calls := p.record(s)
		s.awaitRow(calls[len(calls)-1].id, "ok")
		check("while it is recorded")
		if s.s3 != nil {
			must(s, s.s3.Restart())
		}
		f.stopClean()

		must(s, os.RemoveAll(p.files))
		s.checkAllRecorded(calls)
		s.checkReplays(calls[3:6], 3) // show replays the first three
		p.checkMasks(s, calls)
		p.fillCache(s)
		s.run("pin", calls[5].id)
		s.verify()
		check("after it was read")
	})
}

// fillCache replays a call that is so far from any keyframe that the replay caches one.
func (p plant) fillCache(s *site) {
	f := s.record(fixture, "--keyframe-spacing=0")
	calls := []call{f.post("/tell?log="+p.search["log"]+"&reply="+p.search["response"], p.search["body"])}
	for range 60 {
		calls = append(calls, f.post("/work", ""))
	}
	f.stopClean()
	s.checkReplays(calls, 1)
	if cached := filesUnder(filepath.Join(s.home, "cache")); !strings.Contains(strings.Join(cached, " "), s.ls()[0].Recording) {
		s.Errorf("the replay has cached nothing to search: %q", cached)
	}
}

func (p plant) checkMasks(s *site, calls []call) {
	for _, c := range []struct{ args, places []string }{
		{[]string{"ls"}, []string{"query"}},
		{[]string{"ls", "--grep=."}, []string{"query", "log", "body", "environment"}},
		{[]string{"ls", "--recordings", "--json"}, []string{"command"}},
		{[]string{"show", calls[0].id}, []string{"header", "query", "body"}},
		{[]string{"show", "--json", calls[0].id}, []string{"header", "query", "body"}},
		{[]string{"show", calls[1].id}, []string{"log", "response"}},
		{[]string{"show", calls[2].id}, []string{"environment"}},
	} {
		masked, revealed := s.run(c.args...), s.run(append(c.args, "--reveal")...)
		for _, place := range c.places {
			if strings.Contains(masked, p.search[place]) {
				s.Errorf("%q shows the secret of the %s:\n%s", c.args, place, masked)
			}
			if !strings.Contains(revealed, p.search[place]) {
				s.Errorf("%q with --reveal lacks the secret of the %s:\n%s", c.args, place, revealed)
			}
		}
	}
}

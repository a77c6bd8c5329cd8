//go:build linux && amd64

package e2elatency

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/latency"
)

func (s site) compare(status int, args ...string) (c latency.Comparison) {
	s.t.Helper()
	result := s.try(append([]string{"latency", "classes", "--json"}, args...)...)
	if strings.Contains(result.Stderr, "a rerun needs user namespaces") {
		e2etest.Lacks(s.t, "user namespaces")
	} else if result.Status != status {
		s.t.Fatal(result)
	}
	must(s.t, json.Unmarshal([]byte(result.Stdout), &c))
	s.t.Log("\n" + c.Text())
	return c
}

// changed returns a copy of the function with one text replaced.
func changed(t *testing.T, old, replacement string) string {
	text, err := os.ReadFile(fixture(t, "classes/handler.py"))
	folder := filepath.Join(e2etest.Dir(t), "classes")
	if must(t, err); !strings.Contains(string(text), old) {
		t.Fatalf("the function has no %q", old)
	}
	must(t, os.Mkdir(folder, 0o755))
	must(t, os.WriteFile(filepath.Join(folder, "handler.py"), []byte(strings.Replace(string(text), old, replacement, 1)), 0o644))
	return folder
}

func TestRegressionInOneClassIsCaught(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(answerWithSize))
	s := newSite(t)
	server := s.serve("classes", template(t, "python", fixture(t, "classes"))...)
	callClasses(server, upstream.URL, 6)
	server.stop()
	upstream.Close()

	slower := changed(t, "* 1000", "* 1100")
	wantCaught := func(c latency.Comparison) {
		t.Helper()
		worst := c.Changes[0]
		if !slices.Equal(worst.Conditions, []string{`mode == "count"`}) || worst.Calls != 6 || worst.Ratio < 1.08 || worst.Ratio > 1.12 || !worst.Slower ||
			c.Changes[1].Slower || c.LeftOut != 0 {
			t.Errorf("%+v", c)
		}
	}
	image := filepath.Join(e2etest.Dir(t), "slower.tar")
	s.run("build", slower, "-o", image)
	wantCaught(s.compare(1, "--against", image))
	if same := s.compare(0, append([]string{"--calls", "9", "--"}, template(t, "python", fixture(t, "classes"))...)...); same.Changes[0].Ratio > 1.03 {
		t.Errorf("%+v", same)
	}
	if !e2etest.Long() {
		return
	}
	wantCaught(s.compare(1, "--against-source", slower))
	if broken := s.compare(2, "--against-source", changed(t, `order["items"]`, `order["item"]`), "--calls", "9"); broken.LeftOut == 0 {
		t.Errorf("%+v", broken)
	}
}

//go:build linux && amd64

package e2elatency

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/latency"
)

// evaluate runs an interface as a user would.
func evaluate(t *testing.T, in latency.Interface, inputs string) float64 {
	t.Helper()
	program := filepath.Join(e2etest.Dir(t), "interface.py")
	must(t, os.WriteFile(program, []byte(in.Program), 0o644))
	result := e2etest.Cmd(e2etest.Need(t, e2etest.Python), program, inputs).Run(t)
	cost, err := strconv.ParseFloat(strings.TrimSpace(result.Stdout), 64)
	if err != nil {
		t.Fatalf("%v\n%s", result, in.Program)
	}
	return cost
}

func (s site) wantPrediction(in latency.Interface, inputs, ref string) {
	s.t.Helper()
	actual := float64(ask[struct{ Instructions uint64 }](s, "replay", ref, "--count")[0].Instructions)
	off := evaluate(s.t, in, inputs)/actual - 1
	if s.t.Logf("%s is predicted to within %+.2f%%", inputs, 100*off); math.Abs(off) > 0.05 {
		s.t.Errorf("that is too far from %.0f, by\n%s", actual, in.Program)
	}
}

func TestInterfaceOfMatrixIsCubic(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	server := s.serve("matrix", template(t, "python", filepath.Join(e2etest.Root(t), "functions", "matrix", "python"))...)
	server.call("warm", "/?n=8", "")
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(24) {
		server.call(fmt.Sprint("n", i), fmt.Sprint("/?n=", 4+2*i), "")
	}
	until := time.Now().Format(time.RFC3339Nano)
	server.call("large", "/?n=90", "")
	server.stop()

	in := ask[latency.Interface](s, "latency", "matrix", "--until", until)[0]
	t.Log("\n" + in.Program)
	if !regexp.MustCompile(`return [\d.]+ \* n\*\*3 `).MatchString(in.Program) || in.MeanError > 0.05 || in.Unseen < 5 || len(lines(in.Program)) > 30 {
		t.Errorf("%+v", in)
	}
	wantTexts(t, in.Program, "It has seen only n from ", "the mean error is")
	s.wantPrediction(in, `{"n": 90}`, "large")

	memory := ask[latency.Interface](s, "latency", "matrix", "--until", until, "--metric", "memory", "--calls", "16")[0]
	accesses := ask[struct{ Levels []struct{ Accesses float64 } }](s, "cache", "n23")[0].Levels[1].Accesses
	if got := evaluate(t, memory, `{"n": 50}`); math.Abs(got/accesses-1) > 0.05 {
		t.Errorf("%.0f operations on memory are predicted, and the model of caches has seen %.0f", got, accesses)
	}
	median, tail := ask[latency.Interface](s, "latency", "matrix", "--metric", "time")[0],
		ask[latency.Interface](s, "latency", "matrix", "--metric", "time", "--percentile", "p99", "--form", "deployment")[0]
	if usual, rare := evaluate(t, median, `{"n": 30}`), evaluate(t, tail, `{"n": 30}`); !(usual > 0 && rare > usual) {
		t.Errorf("the median is %v ms, and the 99th percentile %v", usual, rare)
	}
	s.refuses("at least 8", "latency", "matrix", "--since", until)
}

func answerWithSize(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.ParseInt(r.URL.Path[1:], 16, 64)
	_, _ = w.Write(make([]byte, 25*size))
}

// callClasses returns the body of the last call of each mode.
func callClasses(server *server, upstream string, each int) map[string]string {
	random, last := rand.New(rand.NewPCG(1, 1)), map[string]string{}
	for i := range each {
		for mode, fields := range map[string]string{
			"count": fmt.Sprintf(`"count": %d`, 10+random.IntN(90)),
			"pairs": fmt.Sprintf(`"items": [%s0]`, strings.Repeat("0, ", 10+random.IntN(60))),
			"fetch": fmt.Sprintf(`"url": "%s/%x"`, upstream, 0x100+random.IntN(0xf00)),
		} {
			last[mode] = fmt.Sprintf(`{"mode": %q, "password": "hunter2-%d", %s}`, mode, i%2, fields)
			server.call(fmt.Sprint(mode, i), "/", last[mode])
		}
	}
	return last
}

func TestBranchesAreClassesAndFormulasUseVariables(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(answerWithSize))
	defer upstream.Close()
	s := newSite(t)
	server := s.serve("classes", template(t, "python", fixture(t, "classes"))...)
	server.call("warm", "/", `{"mode": "fetch", "url": "`+upstream.URL+`/1"}`)
	since := time.Now().Format(time.RFC3339Nano)
	last := callClasses(server, upstream.URL, 16)
	server.stop()

	general := ask[latency.Interface](s, "latency", "classes", "--since", since)[0]
	t.Log("\n" + general.Program)
	wantTexts(t, general.Program, "* count", "* items_length**2", "* upstream_bytes")
	if general.MeanError > 0.05 || len(general.Classes) < 3 || len(lines(general.Program)) > 30 || strings.Contains(general.Program, "hunter2") {
		t.Errorf("%+v", general)
	}
	s.wantPrediction(general, last["count"], "count15")

	coarse := ask[latency.Interface](s, "latency", "classes", "--since", since, "--metric", "time", "--form", "deployment", "--resolution", "1000%")[0]
	if len(coarse.Classes) >= len(general.Classes) || strings.Contains(coarse.Program, "upstream") {
		t.Error(coarse.Program)
	}
}

//go:build linux && amd64

package e2elatency

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/trace"
)

// output returns what a command writes to a file with some name.
func (s site) output(name string, args ...string) []byte {
	s.t.Helper()
	name = filepath.Join(e2etest.Dir(s.t), name)
	wantTexts(s.t, s.run(append(args, "-o", name)...), "Cause: ")
	content, err := os.ReadFile(name)
	must(s.t, err)
	return content
}

// sums returns a profile's calls, instructions and time, for the samples whose innermost function begins so.
func sums(t *testing.T, content []byte, name string) (sums [3]int64) {
	p, err := profile.ParseData(content)
	must(t, err)
	must(t, p.CheckValid())
	for _, sample := range p.Sample {
		for i := 0; i < len(sums) && strings.HasPrefix(sample.Location[0].Line[0].Function.Name, name); i++ {
			sums[i] += sample.Value[i]
		}
	}
	return sums
}

func TestFormats(t *testing.T) {
	t.Parallel()
	const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	s := newSite(t)
	server := s.serve("planted", template(t, "python", fixture(t, "planted"))...)
	server.call("nap", "/nap?n=5000&x=<%26>", "", "traceparent", "00-"+traceID+"-"+parentID+"-01")
	server.stop()
	summary := ask[trace.Summary](s, "trace", "nap")[0]

	t.Run("pprof", func(t *testing.T) {
		content := s.output("call.pprof", "trace", "nap")
		if all, naps := sums(t, content, ""), sums(t, content, "[system call: clock_nanosleep"); uint64(all[1]) != summary.Instructions ||
			sums(t, content, "spin.<locals>")[0] != 5001 || naps[2] < 1e9 || naps[2] > int64(summary.Duration) {
			t.Errorf("%v in all, and %v asleep, of %+v", all, naps, summary)
		}
	})
	t.Run("svg", func(t *testing.T) {
		content := string(s.output("call.SVG", "trace", "nap"))
		decoder := xml.NewDecoder(strings.NewReader(content))
		for _, err := decoder.Token(); err != io.EOF; _, err = decoder.Token() {
			must(t, err)
		}
		wantTexts(t, content, "nap (handler.py:", "[system call: clock_nanosleep]", "x=&lt;", "estimates")
	})
	t.Run("perfetto", func(t *testing.T) {
		var file struct {
			TraceEvents []struct {
				Ph, Name, Cat string
				Tid           int
				Ts, Dur       float64
			}
		}
		must(t, json.Unmarshal(s.output("call.json", "trace", "nap", "--spans", "2000"), &file))
		ends, longest, estimated := map[int][]int64{}, map[string]float64{}, 0
		for _, e := range file.TraceEvents {
			from, to := int64(math.Round(e.Ts*1000)), int64(math.Round((e.Ts+e.Dur)*1000))
			open := slices.DeleteFunc(ends[e.Tid], func(end int64) bool { return end <= from })
			if len(open) > 0 && to > open[len(open)-1] || e.Ts < 0 {
				t.Fatalf("%+v does not nest", e)
			} else if strings.HasPrefix(e.Cat, "estimated") {
				estimated++
			}
			ends[e.Tid], longest[e.Name+" "+e.Cat] = append(open, to), max(longest[e.Name+" "+e.Cat], e.Dur)
		}
		if longest["nap estimated,python"] < 1e6 || longest["[clock_nanosleep] measured,system call"] < 1e6 || estimated > 2000 || estimated < 100 {
			t.Errorf("%d spans, with the longest %v", estimated, longest)
		}
	})
	t.Run("otlp", func(t *testing.T) {
		type span struct {
			TraceID, SpanID, ParentSpanID, Name string
			Start                               int64 `json:"startTimeUnixNano,string"`
			End                                 int64 `json:"endTimeUnixNano,string"`
		}
		var file struct {
			ResourceSpans []struct{ ScopeSpans []struct{ Spans []span } }
		}
		must(t, json.Unmarshal(s.output("call.otlp.json", "trace", "nap"), &file))
		known, parents := map[string]span{parentID: {End: math.MaxInt64}}, map[string]string{}
		for _, each := range file.ResourceSpans[0].ScopeSpans[0].Spans {
			parent, ok := known[each.ParentSpanID]
			if _, repeats := known[each.SpanID]; !ok || repeats || each.TraceID != traceID || each.Start < parent.Start || each.End > parent.End {
				t.Fatalf("%+v is within %+v", each, parent)
			}
			known[each.SpanID], parents[each.Name] = each, parent.Name
		}
		if parents["nap"] != "handle" {
			t.Errorf("the parents are %v", parents)
		}
	})
	t.Run("mistakes", func(t *testing.T) {
		kept := filepath.Join(e2etest.Dir(t), "kept.svg")
		must(t, os.WriteFile(kept, []byte("kept"), 0o644))
		s.refuses("no-such-call", "trace", "no-such-call", "-o", kept)
		if content, _ := os.ReadFile(kept); string(content) != "kept" {
			t.Errorf("a failure has left %q", content)
		}
		s.refuses("does not tell its format", "trace", "nap", "-o", "call.bin")
		s.refuses("cannot write /no/such/call.svg", "trace", "nap", "-o", "/no/such/call.svg")
		s.refuses("there is no format", "trace", "nap", "--format", "png")
		s.refuses("only one call has", "trace", "--function", "planted", "--format", "perfetto")
		s.refuses("name one call", "trace", "nap", "--function", "planted")
		s.refuses("planted", "trace", "--function", "plantde")
		s.refuses("can be watched for", "trace", "--function", "planted", "--watch", "1h")
		s.refuses("write 5% if", "latency", "planted", "--resolution", "5")
		s.refuses("as in 32K,8", "cache", "nap", "--l2", "big")
	})
}

func TestProfileOfFunctionHasItsAnomalies(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for replica, anomaly := range []string{"/nap", "/fail"} {
		server := s.serve("planted", template(t, "python", fixture(t, "planted"))...)
		for i := range 49 {
			server.call(fmt.Sprint("usual-", replica, i), "/?n=1000", "")
		}
		server.call(anomaly[1:], anomaly, "")
		server.stop()
	}
	summary := ask[trace.Summary](s, "trace", "--function", "planted", "--calls", "2")[0]
	stands := 0
	for _, p := range summary.Picked {
		stands += p.Stands
	}
	for _, anomaly := range []string{"nap", "fail"} {
		id := ask[struct{ ID string }](s, "ls", anomaly)[0].ID
		if !slices.ContainsFunc(summary.Picked, func(p trace.Pick) bool { return p.ID == id }) {
			t.Errorf("%s is not among %+v", anomaly, summary.Picked)
		}
	}
	if len(summary.Picked) != 3 || stands != 100 || summary.Among != 100 {
		t.Errorf("%+v", summary)
	}
	// The mean call spins nearly as the usual one does, and has a part of the one nap.
	content := s.output("planted.pb.gz", "trace", "--function", "planted")
	spins, nap := sums(t, content, "spin.<locals>")[0], time.Duration(sums(t, content, "[system call: clock_nanosleep")[2])
	if spins < 700 || spins > 1001 || nap < 10*time.Millisecond || nap > 300*time.Millisecond {
		t.Errorf("the mean call spins %d times, and naps for %v", spins, nap)
	}
}

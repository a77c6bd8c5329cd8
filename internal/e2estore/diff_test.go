//go:build linux && amd64

package e2estore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/replay/compare"
)

const slowRate = 200 * time.Millisecond

func pricing(language string) program {
	return func(t testing.TB) []string {
		folder, templates := filepath.Join(e2etest.Root(t), "internal/e2estore/testdata/pricing", language), filepath.Join(e2etest.Root(t), "functions/templates")
		switch language {
		case "python":
			return []string{e2etest.Need(t, e2etest.Python), templates + "/python/index.py", folder}
		case "node":
			return []string{e2etest.Need(t, "node"), templates + "/node/index.js", folder}
		}
		return []string{e2etest.Go(t, folder+"/main.go")}
	}
}

// recordPricing returns a call that went well, a second like it, one that failed, and the versions that the first
// and the last have read. The servers that they asked are gone by then.
func (s *site) recordPricing(language string) (good, again, bad call, versions [2]string) {
	bucket := s3test.New(s, s3test.Options{})
	defer bucket.Stop()
	must(s, bucket.MakeBucket("tariffs", false))
	put := func(text string) string {
		info, err := bucket.Client.PutObject(s.Context(), "tariffs", "2026.json", strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
		must(s, err)
		return `"` + info.ETag + `"`
	}
	tariff, err := bucket.Client.PresignedGetObject(s.Context(), "tariffs", "2026.json", time.Hour, nil)
	must(s, err)
	rates := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rate := 2
		if r.FormValue("to") == "Atlantis" {
			rate = 0
			time.Sleep(slowRate)
		}
		fmt.Fprintf(w, `{"rate": %d}`, rate)
	}))
	defer rates.Close()

	f := s.with("PORT=0", "BIND_ADDRESS=127.0.0.1", "TARIFF="+tariff.String(), "RATES="+rates.URL).record(pricing(language))
	order := func(to, secret string) call {
		r := f.request("/price?token="+secret, strings.NewReader(`{"weights": [1, 2, 3], "to": "`+to+`", "password": {"old": "`+secret+`"}}`))
		r.Header.Set("Content-Type", "application/json")
		return f.send(r)
	}
	versions[0] = put(`{"perKilo": 4}`)
	good, again = order("Oslo", "hunter2-one"), order("Oslo", "hunter2-one")
	versions[1] = put(`{"perKilo": 5}`)
	bad = order("Atlantis", "hunter2-two")
	if f.stop(); good.status != 200 || bad.status != 500 {
		s.Fatalf("the calls are %+v and %+v", good, bad)
	}
	return good, again, bad, versions
}

func TestDiffSaysWhyACallFailed(t *testing.T) {
	t.Parallel()
	for _, language := range []string{"python", "node", "go"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			good, again, bad, versions := s.recordPricing(language)
			text := s.run("diff", good.id, bad.id, "--json")
			c := decodeLines[compare.Comparison](t, text)[0]
			wantFailure(t, &c, versions)
			if strings.Contains(text, "hunter2") || t.Failed() {
				t.Fatalf("the comparison is %s\n%s", text, c.Text())
			}

			c = decodeLines[compare.Comparison](t, s.run("diff", good.id, again.id, "--json"))[0]
			if len(c.Request)+len(c.Outbound)+len(c.Response) > 0 || c.Alike != 2 || c.Code == nil || c.Code.Parts || c.Code.Lines < 10 {
				t.Errorf("two calls that are alike give\n%s", c.Text())
			}
			if language == "python" {
				s.checkDiffCommand(again, bad)
			}
		})
	}
}

func wantFailure(t *testing.T, c *compare.Comparison, versions [2]string) {
	want := func(all compare.Differences, what, a, b string) {
		t.Helper()
		if !slices.Contains(all, compare.Difference{What: what, A: a, B: b}) {
			t.Errorf("%s should be %s against %s", what, a, b)
		}
	}
	want(c.Request, "body $.to", `"Oslo"`, `"Atlantis"`)
	want(c.Request, "body $.password.old", "***", "***")
	want(c.Response, "status", "200", "500")
	if len(c.Outbound) != 3 || c.Code == nil || !c.Code.Parts || c.Code.NextA == nil || c.Code.NextB == nil {
		t.Error("three outbound calls should differ, and the paths part")
		return
	}
	want(c.Outbound[0].Differences, "version", versions[0], versions[1])
	want(c.Outbound[0].Differences, "received $.perKilo", "4", "5")
	want(c.Outbound[1].Differences, "query to", "Oslo", "Atlantis")
	want(c.Outbound[1].Differences, "received $.rate", "2", "0")
	want(c.Outbound[2].Differences, "outcome", "not made", "200")
	code := fmt.Sprint(c.Outbound[0].Name, c.Code.Last, c.Code.NextA, c.Code.NextB, c.Code.Values)
	for _, part := range []string{"read s3://tariffs/2026.json", "parts}", "answers}", "complains}", "[{rate 2 0}]"} {
		if _, rest, found := strings.Cut(code, part); !found {
			t.Errorf("%q is missing from %s", part, code)
		} else {
			code = rest
		}
	}
	if c.Code.FailureA != nil || c.Code.FailureB == nil || !strings.Contains(c.Code.FailureB.Reason, "status 500") {
		t.Errorf("the failures are %+v and %+v", c.Code.FailureA, c.Code.FailureB)
	}
	spent := c.Time.B
	if !slices.ContainsFunc(c.Time.Outbound, func(w compare.Wait) bool { return strings.HasSuffix(w.Name, "/rate") && w.B > 0 }) ||
		spent.Computing <= 0 || spent.Outbound <= 0 || spent.Other < 0 || c.B.Duration < slowRate {
		t.Errorf("the times are %+v", c.Time)
	}
}

func (s *site) checkDiffCommand(good, bad call) {
	file := filepath.Join(e2etest.Dir(s), "good")
	s.run("export", good.id, "-o", file)
	for _, other := range [][]string{nil, {file}} {
		text := s.run(append([]string{"diff", bad.id, "--reveal"}, other...)...)
		for _, want := range []string{byCallID(s.ls())[good.id].ID, "hunter2-two", "the paths part after handler.py:20, in handle", "outbound calls"} {
			if !strings.Contains(text, want) {
				s.Errorf("%q is missing from\n%s", want, text)
			}
		}
	}
	s.refuses([]string{"diff"}, "name two")
	s.refuses([]string{"diff", file}, "name a second")
	s.refuses([]string{"diff", bad.id, "nonesuch"}, "nonesuch")
	s.refuses([]string{"diff", bad.id, s.ls()[0].Recording}, "whole recording")
}

func TestDiffFollowsThreadsAndAbandonedCalls(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(script("impatient.py"))
	good, bad := f.post("/", ""), f.post("/fail", "")
	f.stop()
	c := decodeLines[compare.Comparison](t, s.run("diff", good.id, bad.id, "--json"))[0]
	const slept = 300 * time.Millisecond
	if c.Alike != 1 || c.Time.Outbound[0].A == 0 || c.Time.Outbound[0].A > c.A.Duration-slept {
		t.Errorf("the sleep is taken for the wait before it:\n%s", c.Text())
	}
	if c.Code == nil || c.Code.Function != "count" || c.Code.NextB == nil || c.Code.NextB.Text != "return" || fmt.Sprint(c.Code.Values) != "[{path '/' '/fail'}]" {
		t.Errorf("the paths should part in the thread:\n%s", c.Text())
	}
}

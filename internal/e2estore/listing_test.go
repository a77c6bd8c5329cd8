//go:build linux && amd64

package e2estore

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestFilters(t *testing.T) {
	t.Parallel()
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	s := newSite(t)
	orders, billing := s.record(fixture, "--name=orders"), s.record(fixture, "--name=billing")
	plain := orders.post("/echo/orders/1/pay", "")
	missing := orders.post("/status?code=404", "")
	failed := orders.post("/fail", "order 7")
	slow := billing.post("/sleep?ms=1500", "")
	logging := billing.post("/log", "invoice 42")
	r := billing.request("/echo/orders/2", nil)
	r.Header.Set("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")
	traced := billing.send(r)
	orders.stopClean()
	billing.stopClean()
	s.checkAllRecorded([]call{plain, missing, failed, slow, logging, traced})

	middle := slow.sent.Add(time.Second).Format(time.RFC3339Nano)
	for flags, want := range map[string][]call{
		"--function=orders":              {failed, missing, plain},
		"--failed":                       {failed},
		"--status=404":                   {missing},
		"--status=4xx,5xx":               {failed, missing},
		"--path=/echo":                   {traced, plain},
		"--path=/echo/orders/*/pay":      {plain},
		"--since=1h":                     {traced, logging, slow, failed, missing, plain},
		"--since=" + middle:              {traced, logging},
		"--until=" + middle:              {slow, failed, missing, plain},
		"--slower-than=1499ms --path=/s": {slow},
		"--grep=out:.*42":                {logging},
		"--grep=cannot.handle":           {failed},
		"--trace=" + trace:               {traced},
		"--call-id=" + slow.id:           {slow},
		"--limit=2":                      {traced, logging},
		"--function=billing --failed":    nil,
		"--limit=1 --around=" + logging.sent.Add(-100*time.Millisecond).Format(time.RFC3339Nano): {logging},
	} {
		rows := s.ls(strings.Fields(flags)...)
		if !slices.EqualFunc(rows, want, row.describes) {
			t.Errorf("ls %s gave %+v\nwant %+v", flags, rows, want)
		}
	}

	if r := s.try("ls", "--function=shipping"); r.Status != 0 || r.Stdout != "" || !strings.Contains(r.Stderr, "shipping") {
		t.Errorf("a miss should say why: %v", r)
	}
	s.refuses([]string{"replay", "never-sent"}, "never-sent")
	s.checkReplay(s.ls(slow.id)[0].ID[:23], slow)
}

func TestShow(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "1.0842")
	}))
	s := newSite(t)
	f := s.record(fixture)
	c := f.post("/out?address="+other.Listener.Addr().String(), "convert 12 euros")
	f.stopClean()
	other.Close()

	shown := s.run("show", c.id)
	rest := shown
	for _, text := range []string{"POST /out", "convert 12 euros", "asking for rates", "GET " + other.URL + "/rates", "1.0842"} {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("%q is missing, or out of order:\n%s", text, shown)
		}
	}
	s.checkReplay(c.id, c)
}

func TestIndexIsRebuilt(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(s *site) {
		f := s.record(fixture)
		l := startLoad(s, 2, 5*time.Millisecond, func() call { return f.post("/log", noise(20)) })
		_, wait := f.begin(f.request("/hang", nil))
		s.awaitRecording(l)
		f.killSupervisor(0)
		s.awaitRecording(l)
		calls := l.stop()
		f.stop()
		wait()

		lists := func(s *site) string {
			return s.run("ls", "--json", "--limit=0") + s.run("ls", "--json", "--limit=0", "--grep=err: A") +
				s.run("ls", "--json", "--gaps") + s.run("ls", "--json", "--recordings")
		}
		before, index := lists(s), filepath.Join(s.home, "index")
		must(s, os.RemoveAll(index))
		if after := lists(s); after != before {
			s.Errorf("the index gave\n%s\nand once rebuilt\n%s", before, after)
		}
		for _, path := range filesUnder(index) {
			must(s, os.WriteFile(path, []byte(noise(8192)), 0o600))
		}
		if after := lists(s); after != before {
			s.Errorf("the index gave\n%s\nand after it was overwritten\n%s", before, after)
		}
		if after := lists(s.elsewhere()); after != before {
			s.Errorf("the index gave\n%s\nand another machine's\n%s", before, after)
		}
		s.checkReplays(calls, 1)
	})
}

package traffic

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

func TestEveryField(t *testing.T) {
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	const request = "POST /a?b HTTP/1.1\r\nx-call-ID:  one \r\nTraceparent: " + trace + "\r\nContent-Length: 2\r\n\r\n{}"
	g := newGuest(t)
	g.wait(time.Second)
	g.accept(5, "\r\n"+request)
	g.write(5, "HTTP/1.1 201 X\r\nX-Call-Id: two\r\nContent-Length: 0\r\n\r\n")
	g.print("done\n")
	got := g.calls()[0]
	want := recording.Invocation{
		ID: got.ID, CallID: "one", Traceparent: trace, Function: "f", Method: "POST", Target: "/a?b",
		Started: started.Add(time.Second + 20*time.Microsecond), Duration: 10 * time.Microsecond,
		Status: 201, Outcome: recording.OutcomeOK, Recording: uuid.Max, Log: 1, LastEvent: 4,
		Request:  recording.Span{Descriptor: 5, First: 2, Last: 2, Skip: 2, Size: int64(len(request))},
		Response: recording.Span{Descriptor: 5, First: 3, Last: 3, Size: 53},
		Timeline: []recording.Moment{{Kind: recording.MomentStdout, At: 20 * time.Microsecond, Log: 1, Event: 4, Text: "done"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if at := time.Unix(got.ID.Time().UnixTime()); got.ID.Version() != 7 || got.ID.Variant() != uuid.RFC4122 || !at.Equal(started.Add(time.Second)) {
		t.Errorf("id %v has version %v and time %v", got.ID, got.ID.Version(), at)
	}

	g.read(5, get("/"))
	g.write(5, "HTTP/1.1 204 X\r\nX-Call-Id: two\r\n\r\n")
	if id := g.calls()[1].CallID; id != "two" {
		t.Errorf("the response's call id gave %q", id)
	}
}

// Each scenario starts after GET /a has come in on descriptor 5.
func TestOutcomes(t *testing.T) {
	const open = "HTTP/1.0 200 OK\r\n\r\nsome"
	closed := func(g *guest) { g.Closed(g.next(), 5) }
	hangUp := func(g *guest) { g.HungUp(g.next(), 5) }
	end := func(g *guest, how recording.Ending, result int64) { g.Ended(g.next(), how, result) }
	for name, c := range map[string]struct {
		play         func(*guest)
		want, detail string
	}{
		"404":                   {func(g *guest) { g.write(5, reply(404, "")) }, "404 ok", ""},
		"500":                   {func(g *guest) { g.write(5, reply(500, "")) }, "500 error", ""},
		"504":                   {func(g *guest) { g.write(5, reply(504, "")) }, "504 timeout", "said so"},
		"no answer":             {closed, "0 error", "without an answer"},
		"half an answer":        {func(g *guest) { g.write(5, ok[:len(ok)-1]); closed(g) }, "200 error", "middle"},
		"bad chunks":            {func(g *guest) { g.write(5, chunkedReply+"zz\r\n") }, "200 error", "malformed"},
		"ended by close":        {func(g *guest) { g.write(5, open); closed(g) }, "200 ok", ""},
		"ended by exit":         {func(g *guest) { g.write(5, open); end(g, recording.Exited, 0) }, "200 ok", ""},
		"lingering close":       {func(g *guest) { g.wait(time.Second); g.write(5, open); g.ShutDown(g.next(), 5); hangUp(g) }, "200 ok", ""},
		"half-closed":           {func(g *guest) { hangUp(g); g.wait(time.Second); hangUp(g); g.write(5, ok) }, "200 ok", ""},
		"caller left":           {func(g *guest) { hangUp(g); closed(g) }, "0 timeout", "hung up first"},
		"answered too late":     {func(g *guest) { g.wait(time.Second); hangUp(g); g.write(5, ok) }, "200 timeout", "hung up first"},
		"left and still hangs":  {func(g *guest) { g.wait(time.Second); hangUp(g) }, "0 timeout", "hung up first"},
		"hangs":                 {func(g *guest) { g.wait(listAfter) }, "0 running", ""},
		"exit":                  {func(g *guest) { end(g, recording.Exited, 3) }, "0 crash", "status 3"},
		"unwinds and exits":     {func(g *guest) { closed(g); end(g, recording.Exited, 1) }, "0 crash", "status 1"},
		"fails, and is stopped": {func(g *guest) { closed(g); end(g, recording.Killed, 15) }, "0 error", "without an answer"},
		"abort":                 {func(g *guest) { end(g, recording.Killed, 6) }, "0 crash", "SIGABRT"},
		"fault of a child":      {func(g *guest) { g.Faulted(g.next(), 11); end(g, recording.Killed, 0) }, "0 crash", "SIGSEGV"},
		"old fault":             {func(g *guest) { g.Faulted(g.next(), 11); g.now.Event += 5000; end(g, recording.Killed, 0) }, "0 killed", "killed"},
		"kill":                  {func(g *guest) { g.write(5, open); end(g, recording.Killed, 9) }, "200 killed", "SIGKILL"},
		"detached":              {func(g *guest) { end(g, recording.Detached, 0) }, "0 unknown", "outlived"},
		"left to a fork":        {func(g *guest) { g.Spawned(g.next(), 2); closed(g) }, "0 unknown []", "child"},
		"duplicate": {func(g *guest) {
			g.Duplicated(g.next(), 5, 6)
			closed(g)
			g.write(6, ok)
		}, "200 ok", ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t)
			g.accept(5, get("/a"))
			c.play(g)
			if got := g.expect("GET /a " + c.want)[0].Detail; !strings.Contains(got, c.detail) || c.detail == "" && got != "" {
				t.Errorf("detail %q, want %q", got, c.detail)
			}
		})
	}
}

func TestACrashIsNotPutOnAnEarlierCall(t *testing.T) {
	g := newGuest(t)
	g.accept(5, get("/a"))
	g.Closed(g.next(), 5)
	g.accept(5, get("/b"))
	g.Ended(g.next(), recording.Exited, 1)
	g.expect("GET /a 0 error", "GET /b 0 crash")
}

func TestEarlyAnswers(t *testing.T) {
	const post = "POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
	g := newGuest(t)
	g.accept(5, post)
	g.write(5, reply(413, ""))
	g.read(5, "body"+get("/drained"))
	g.write(5, ok)
	g.read(5, post)
	g.write(5, reply(417, ""))
	g.read(5, get("/skipped"))
	g.write(5, ok)
	g.read(5, "GET /long HTTP/1.1\r\nCookie: "+large)
	g.write(5, reply(431, ""))
	g.expect("POST /a 413 ok", "GET /drained 200 ok", "POST /a 417 ok", "GET /skipped 200 ok", "GET /long 431 ok")
}

func TestOtherProtocols(t *testing.T) {
	g := newGuest(t)
	for i, c := range [][2]string{
		{get("/socket"), "HTTP/1.1 101 X\r\nUpgrade: websocket\r\n\r\n\x81\x00"},
		{"CONNECT h:80 HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n"},
		{"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x00\x00"},
		{"\x16\x03\x01", "\x16\x03\x03"},
	} {
		g.accept(int32(i), c[0])
		g.write(int32(i), c[1])
		g.read(int32(i), get("/inside"))
		g.write(int32(i), ok)
	}
	g.expect("GET /socket 101 ok", "CONNECT h:80 200 ok")
}

func TestFramingOutOfSight(t *testing.T) {
	hidden := chunkedReply + chunk(large) + chunk(large)
	for name, writes := range map[string][]string{
		"end in the tail":     {hidden + "0\r\n\r\n"},
		"end on its own":      {hidden, "0\r\n", "\r\n"},
		"announced trailer":   {strings.Replace(hidden, "\r\n", "\r\nTrailer: A\r\n", 1) + "0\r\nA: b\r\n\r\n"},
		"unannounced trailer": {hidden + "0\r\nA: b\r\n\r\n"},
		"huge head":           {"HTTP/1.1 200 OK\r\nA: " + large + "\r\nContent-Length: 4\r\n\r\nbo", "dy"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t)
			for _, pipelined := range []bool{false, true} {
				if g.accept(5, get("/a")); pipelined {
					g.read(5, get("/b"))
				}
				for _, data := range writes {
					g.write(5, data)
				}
				if !pipelined {
					g.read(5, get("/b"))
				}
				g.write(5, ok)
			}
			calls := g.expect("GET /a 200 ok", "GET /b 200 ok", "GET /a 200 ok", "GET /b 200 ok")
			for i, c := range calls {
				if want := []string{strings.Join(writes, ""), ok}[i%2]; g.spanned(c.Response, true) != want {
					t.Errorf("response %d is %+v, want %d bytes", i, c.Response, len(want))
				}
			}
		})
	}

	g := newGuest(t)
	g.accept(5, get("/a")+get("/b"))
	g.write(5, reply(200, large)+ok)
	g.read(5, get("/c"))
	g.write(5, strings.TrimSuffix(reply(200, large), large))
	g.Sent(g.next(), 5, len(large), nil, nil)
	if s := g.expect("GET /a 200 ok", "GET /b 0 unknown", "GET /c 200 ok")[2].Response; s.Unseen != int64(len(large)) || s.Size > 50 {
		t.Errorf("a response through sendfile is %+v", s)
	}
}

func TestGap(t *testing.T) {
	g := newGuest(t)
	g.accept(5, get("/before"))
	g.write(5, ok)
	g.read(5, get("/during"))
	g.Interrupted(g.next(), "the disk is full")
	g.Resumed(g.next())
	g.write(5, ok)
	g.read(5, "THE END OF A BODY")
	g.read(5, get("/after"))
	g.write(5, ok)
	calls := g.expect("GET /before 200 ok", "GET /during 0 unknown", "GET /after 200 ok")
	if calls[0].Missing != "" || !strings.Contains(calls[1].Missing, "the disk is full") || calls[2].Missing != "" {
		t.Errorf("missing: %q, %q, %q", calls[0].Missing, calls[1].Missing, calls[2].Missing)
	}
}

func TestRunningCallsAreListedLessAndLessOften(t *testing.T) {
	g := newGuest(t)
	g.accept(5, get("/a"))
	if g.wait(time.Second); len(*g.emitted) != 0 || !g.tracker.Pending() {
		t.Fatal("a young call should be pending")
	}
	if g.wait(time.Second); len(*g.emitted) != 1 || g.tracker.Pending() {
		t.Fatal("a hung call should be listed once, and then need no ticks")
	}
	for range 3600 {
		g.print("still here\n")
		g.wait(time.Second)
	}
	if n := len(*g.emitted); n < 10 || n > 30 {
		t.Errorf("it was listed %d times in an hour", n)
	}
	g.write(5, ok)
	if calls := g.calls(); len(calls) != 1 || calls[0].Outcome != recording.OutcomeOK || g.tracker.Pending() {
		t.Errorf("%d calls, the first %s", len(calls), calls[0].Outcome)
	}
}

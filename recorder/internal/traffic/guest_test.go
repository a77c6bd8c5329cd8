package traffic

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

var started = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// A guest plays the stub and the supervisor, and keeps what was emitted.
type guest struct {
	*Process
	t       failer
	now     Point
	wire    []transfer // as a replay would find them
	emitted *[]recording.Invocation
}

type transfer struct {
	event   uint64
	fd      int32
	outward bool
	data    string
}

func newGuest(t failer) *guest {
	g := &guest{t: t, now: Point{Thread: 1}, emitted: new([]recording.Invocation)}
	g.Process = New(Config{Function: "f", Recording: uuid.Max, Started: started, Emit: func(in *recording.Invocation) {
		kept := *in
		kept.Timeline = slices.Clone(in.Timeline)
		*g.emitted = append(*g.emitted, kept)
	}}).Process(1)
	return g
}

// next returns the point of a new event.
func (g *guest) next() Point {
	g.now.Event++
	g.now.Time += 10 * time.Microsecond
	return g.now
}

func (g *guest) on(thread uint32) *guest {
	g.now.Thread = thread
	return g
}

func (g *guest) wait(d time.Duration) {
	g.now.Time += d
	g.Advanced(g.now)
	g.tracker.Tick(g.now.Time)
}

func (g *guest) read(fd int32, buffers ...string) (ref Reference) {
	at := g.next()
	for _, data := range buffers {
		g.wire = append(g.wire, transfer{at.Event, fd, false, data})
		ref = g.Received(at, fd, len(data), []byte(data))
	}
	return ref
}

// write shows as much of each buffer as the stub does.
func (g *guest) write(fd int32, buffers ...string) {
	at := g.next()
	for _, text := range buffers {
		g.wire = append(g.wire, transfer{at.Event, fd, true, text})
		data, shown := []byte(text), 1<<10
		if bytes.HasPrefix(data, []byte(protocol)) || commonMethod(data) != "" {
			shown = 16 << 10
		}
		if len(data) <= shown {
			g.Sent(at, fd, len(data), data, nil)
		} else {
			g.Sent(at, fd, len(data), data[:shown], data[len(data)-8:])
		}
	}
}

func (g *guest) print(text string) { g.Printed(g.next(), 1, len(text), []byte(text)) }

func (g *guest) accept(fd int32, request string) {
	g.Accepted(g.next(), fd)
	g.read(fd, request)
}

func (g *guest) connect(fd int32) {
	g.Connected(g.next(), fd, netip.MustParseAddrPort("192.0.2.1:80"), "192.0.2.1:80")
}

// calls lets held calls out, and returns the latest form of each, in the order of their ids.
func (g *guest) calls() []recording.Invocation {
	g.wait(holdFor)
	calls := slices.Clone(*g.emitted)
	slices.Reverse(calls)
	slices.SortStableFunc(calls, func(a, b recording.Invocation) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return slices.CompactFunc(calls, func(a, b recording.Invocation) bool { return a.ID == b.ID })
}

// spanned returns a span's bytes, as recording.Span defines them.
func (g *guest) spanned(s recording.Span, outward bool) string {
	g.t.Helper()
	var all strings.Builder
	beforeLast := 0
	for _, t := range g.wire {
		if t.fd == s.Descriptor && t.outward == outward && t.event >= s.First && t.event <= s.Last {
			if all.WriteString(t.data); t.event < s.Last {
				beforeLast = all.Len()
			}
		}
	}
	if end := s.Skip + s.Size; end > int64(all.Len()) || s.Size > 0 && end <= int64(beforeLast) {
		g.t.Fatalf("%+v does not end in its last event, which has bytes %d to %d", s, beforeLast, all.Len())
	}
	return all.String()[s.Skip:][:s.Size]
}

// expect compares the calls with summaries such as "GET /a 200 ok [line, guessed line?]".
func (g *guest) expect(want ...string) []recording.Invocation {
	g.t.Helper()
	calls := g.calls()
	var got []string
	for _, c := range calls {
		summary := fmt.Sprint(c.Method, " ", c.Target, " ", c.Status, " ", c.Outcome)
		var moments []string
		for _, m := range c.Timeline {
			if m.Guessed {
				m.Text += "?"
			}
			moments = append(moments, m.Text)
		}
		if moments != nil {
			summary += " [" + strings.Join(moments, ", ") + "]"
		}
		got = append(got, summary)
	}
	if !slices.Equal(got, want) {
		g.t.Fatalf("got  %q\nwant %q", got, want)
	}
	return calls
}

func get(target string) string { return "GET " + target + " HTTP/1.1\r\nHost: h\r\n\r\n" }

func reply(status int, body string) string {
	return fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
}

func chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

const chunkedReply = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

var (
	ok    = reply(200, "hi")
	large = strings.Repeat("x", 40_000)
)

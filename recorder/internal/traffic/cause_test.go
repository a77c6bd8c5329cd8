package traffic

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

func TestThreadPerCall(t *testing.T) {
	g := newGuest(t)
	g.print("listening\n")
	g.on(2).accept(5, get("/a"))
	g.on(3).accept(6, get("/b"))
	g.on(2).print("half ")
	g.on(3).print("b\r\n")
	g.on(2).print("and half\nnext\n")
	g.ThreadStarted(g.next(), 4)
	g.on(4).print("helper\n")
	g.on(2).write(5, ok)
	g.print("access\n")
	g.on(3).write(6, ok)
	g.wait(time.Second)
	g.print("idle\n")
	g.expect("GET /a 200 ok [half and half, next, helper, access?]", "GET /b 200 ok [b]")
}

func TestWorkerPool(t *testing.T) {
	g := newGuest(t)
	var want []string
	for i := range uint32(2 * minAnswers) {
		g.on(1).accept(5, get("/"))
		g.on(2 + i%2).print("alone\nall ")
		g.print("along\n")
		g.write(5, ok)
		want = append(want, "GET / 200 ok [alone, all along]")
	}
	g.on(1).accept(5, get("/a"))
	g.accept(6, get("/b"))
	g.accept(7, get("/c"))
	// The second worker is the first to print, and so is taken for that of the first call.
	g.on(3).print("b\n")
	g.on(2).print("a\n")
	g.write(5, ok)
	g.print("c\n")
	g.on(3).write(6, ok)
	g.on(2).write(7, ok)
	g.expect(append(want, "GET /a 200 ok [a]", "GET /b 200 ok [b]", "GET /c 200 ok [c]")...)
}

func TestEventLoop(t *testing.T) {
	g := newGuest(t)
	g.accept(5, get("/a"))
	g.print("a starts\n")
	g.connect(9)
	g.accept(6, get("/b"))
	g.print("b starts\n")
	g.write(9, get("/rates"))
	g.accept(7, "GET /c HTTP/1.1\r\nX-Call-Id: call-c\r\n\r\n")
	g.wait(10 * time.Millisecond)
	g.read(9, ok)
	g.print("a has rates\n")
	g.print("id=call-c\n")
	g.wait(50 * time.Millisecond)
	g.print("b after a timer\n")
	g.write(6, ok)
	g.write(5, ok)
	g.print("GET /b 200\n")
	g.write(7, ok)
	g.expect("GET /a 200 ok [a starts, GET http://h/rates, a has rates?]",
		"GET /b 200 ok [b starts?, b after a timer?, GET /b 200]", "GET /c 200 ok [id=call-c]")
}

func TestOutboundCallsAfterTimers(t *testing.T) {
	g := newGuest(t)
	g.connect(8)
	g.connect(9)
	g.accept(5, get("/a"))
	g.accept(6, "GET /b HTTP/1.1\r\nX-Call-Id: call-b\r\n\r\n")
	g.accept(7, get("/c"))
	g.wait(10 * time.Millisecond)
	g.write(8, get("/for-a"))
	g.write(9, "GET /for-b HTTP/1.1\r\nHost: h\r\nX-Call-Id: call-b\r\n\r\n")
	g.read(9, ok)
	g.read(8, ok)
	g.print("a has it\n")
	for fd := range int32(3) {
		g.write(5+fd, ok)
	}
	g.expect("GET /a 200 ok [GET http://h/for-a?, a has it?]", "GET /b 200 ok [GET http://h/for-b]", "GET /c 200 ok")
}

func TestChildren(t *testing.T) {
	g := newGuest(t)
	g.Executed(g.next(), "/bin/server")
	g.accept(5, get("/a"))
	g.Spawned(g.next(), 2)
	g.now.Time += time.Second
	g.write(5, ok)

	// The child's ring is drained later.
	at := Point{Thread: 9, Event: 500, Time: time.Millisecond}
	child := g.tracker.Process(2)
	child.Executed(at, "/bin/sh")
	child.Spawned(at, 3)
	g.tracker.Process(3).Printed(at, 2, 5, []byte("oops\n"))
	child.Ended(at, recording.Exited, 7)

	c := g.expect("GET /a 200 ok [/bin/sh, /bin/sh, oops]")[0]
	if sh, line := c.Timeline[0], c.Timeline[2]; sh.Status != 7 || sh.Duration > time.Millisecond || line.Log != 3 ||
		line.Kind != recording.MomentStderr || c.LastEvent != c.Response.Last {
		t.Errorf("%+v", c)
	}
}

func TestALongLogKeepsBothEnds(t *testing.T) {
	for _, width := range []int{10, 3000, 10_000} {
		g := newGuest(t)
		g.accept(5, get("/a"))
		for i := range 5000 {
			g.print(fmt.Sprintf("%d %s\n", i, strings.Repeat("x", width)))
		}
		g.write(5, ok)
		c, size := g.calls()[0], 0
		for _, m := range c.Timeline {
			size += len(m.Text)
		}
		n := len(c.Timeline)
		if n+c.Omitted != 5000 || n > maxMoments || size > maxCallBytes || g.tracker.timelineBytes != 0 ||
			!strings.HasPrefix(c.Timeline[20].Text, "20 ") || !strings.HasPrefix(c.Timeline[n-20].Text, "4980 ") {
			t.Errorf("width %d: %d moments of %d bytes, and %d omitted", width, n, size, c.Omitted)
		}
	}
}

func TestFlushEmitsHeldCalls(t *testing.T) {
	g := newGuest(t)
	g.on(2).accept(5, get("/a"))
	g.write(5, ok)
	g.on(3).accept(6, get("/b"))
	g.write(6, ok)
	g.on(4).accept(7, get("/running"))
	if g.tracker.Flush(); len(*g.emitted) != 2 {
		t.Fatalf("want the two that have ended: %+v", *g.emitted)
	}
	g.on(3).print("access\n")
	if g.expect("GET /a 200 ok", "GET /b 200 ok [access?]"); len(*g.emitted) != 3 {
		t.Errorf("only the one that changed should come again: %+v", *g.emitted)
	}
}

package traffic

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

func TestLongTarget(t *testing.T) {
	g := newGuest(t)
	request := get("/" + large)
	g.accept(5, request[:len(large)+9])
	g.read(5, request[len(large)+9:])
	g.write(5, ok)
	g.expect("GET /" + large[:maxTarget-1] + " 200 ok")
}

func TestIdleConnectionsMakeRoom(t *testing.T) {
	g := newGuest(t)
	g.accept(0, get("/slow"))
	const n = 2 * maxDescriptors
	for fd := range int32(n) {
		g.Accepted(g.next(), fd+1)
	}
	for fd := range int32(n) {
		g.read(fd+1, get("/"))
		g.write(fd+1, ok)
	}
	g.write(0, ok)
	if calls := g.calls(); len(calls) != n+1 || calls[0].Status != 200 || len(g.sockets) > maxDescriptors {
		t.Errorf("%d calls on %d connections", len(calls), len(g.sockets))
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	emitted, at := 0, Point{}
	tracker := New(Config{Emit: func(*recording.Invocation) { emitted++ }})
	p, request, response := tracker.Process(1), []byte(get("/")), []byte(ok)
	heapAfter := func(calls int) int64 {
		for range calls {
			at = Point{Thread: at.Thread + 1, Event: at.Event + 1, Time: at.Time + time.Microsecond}
			p.Accepted(at, int32(at.Thread))
			p.Received(at, int32(at.Thread), len(request), request)
			p.Printed(at, 1, len(request), request)
			p.Spawned(at, at.Thread+1)
			p.Sent(at, int32(at.Thread), len(response), response, nil)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// Nothing is ever reported to have ended, so only the limits keep it down.
	early, late := heapAfter(3*maxThreads), heapAfter(15*maxThreads)
	if p.Ended(at, recording.Exited, 0); late > early+1<<20 || emitted != 18*maxThreads {
		t.Errorf("the heap went from %d to %d bytes over %d calls", early, late, emitted)
	}
}

// FuzzTracker takes steps that are parted by "|": an operation, a descriptor and thread, and data.
func FuzzTracker(f *testing.F) {
	f.Add("a1|r1" + get("/a") + get("/b") + "|p1x\n|w1" + chunkedReply + "|W1" + chunk("0123456789abcdef") + "|w10\r\n\r\n" + ok + "|x1")
	f.Add("r1" + get("/") + "|c2|w2" + get("/k") + "|r2" + fromBucket("abcd")[:60] + "|R2abcd|s1|d2|h1|t1|g1|e1")
	f.Add("r1" + get("/a") + "|r2" + get("/b") + "|p3x|c4|w4\x16|r4y|w3" + ok + "|S2|u2")
	f.Fuzz(func(t *testing.T, steps string) {
		g := newGuest(t)
		tracker := g.tracker
		tracker.config.Objects = &bucket{}
		for step := range strings.SplitSeq(steps, "|") {
			if len(step) >= 2 {
				g.on(uint32(step[1]%3)).play(step[0], int32(step[1]%8), step[2:])
			}
		}
		for _, p := range tracker.processes {
			p.Ended(g.next(), recording.Exited, 0)
		}
		for _, c := range g.calls() {
			if c.Outcome == recording.OutcomeRunning || c.Outcome == "" || c.Duration < 0 || c.Request.Size <= 0 ||
				c.LastEvent < max(c.Request.Last, c.Response.Last) || c.LastEvent > g.now.Event {
				t.Fatalf("%+v", c)
			}
		}
		if tracker.calls != 0 || tracker.descriptors != 0 || tracker.timelineBytes != 0 || tracker.Pending() {
			t.Fatalf("left over: %+v", tracker)
		}
	})
}

func (g *guest) play(operation byte, fd int32, data string) {
	switch at := g.next(); operation {
	case 'a':
		g.Accepted(at, fd)
	case 'c':
		g.connect(fd)
	case 'r':
		if ref := g.read(fd, data); ref.Skip < 0 || ref.Size < 0 || ref.Skip+ref.Size > len(data) {
			g.t.Fatalf("%+v of %d bytes", ref, len(data))
		}
	case 'R':
		g.Received(at, fd, len(data), nil)
	case 'w':
		g.write(fd, data)
	case 'W':
		g.Sent(at, fd, len(data), []byte(data[:len(data)/2]), []byte(data[max(0, len(data)-8):]))
	case 'S':
		g.Sent(at, fd, len(data), nil, nil)
	case 'p':
		g.print(data)
	case 'd':
		g.Duplicated(at, fd, int32(len(data)))
	case 'h':
		g.HungUp(at, fd)
	case 'u':
		g.ShutDown(at, fd)
	case 'x':
		g.Closed(at, fd)
	case 's':
		g.Spawned(at, uint32(fd))
	case 'l':
		g.Process = g.tracker.Process(uint32(fd))
	case 'e':
		g.Executed(at, data)
	case 'g':
		g.Interrupted(at, data)
	case 't':
		g.wait(time.Second)
	}
}

func BenchmarkKeepAliveCall(b *testing.B) {
	const json = `{"name":"reprise","n":12345}`
	request := fmt.Appendf(nil, "POST /function/echo HTTP/1.1\r\nHost: 127.0.0.1:8080\r\nUser-Agent: Go-http-client/1.1\r\n"+
		"Content-Length: %d\r\nContent-Type: application/json\r\nX-Call-Id: 5f0c1a52-7d0e-4b0a-9c1e-3f6f1f7d2b11\r\n"+
		"Accept-Encoding: gzip\r\n\r\n%s", len(json), json)
	response := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nDate: Fri, 02 Jan 2026 03:04:05 GMT\r\n"+
		"Content-Length: %d\r\n\r\n%s", len(json), json)
	p, at := New(Config{Started: started, Emit: func(*recording.Invocation) {}}).Process(1), Point{Thread: 1}
	p.Accepted(at, 5)
	b.ReportAllocs()
	for b.Loop() {
		at.Event++
		p.Received(at, 5, len(request), request)
		at.Event, at.Time = at.Event+1, at.Time+50*time.Microsecond
		p.Sent(at, 5, len(response), response, nil)
	}
}

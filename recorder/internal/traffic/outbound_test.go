package traffic

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
)

// bucket takes every exchange for a transfer, and reads for ones from offset 100.
type bucket struct{ seen []objects.Exchange }

func (b *bucket) Examine(e objects.Exchange) objects.Verdict {
	b.seen = append(b.seen, e)
	if e.Method == "PUT" {
		return objects.Verdict{Use: &recording.ObjectUse{Key: e.Target}, Writes: true}
	}
	return objects.Verdict{Use: &recording.ObjectUse{Key: e.Target, Offset: 100}, Name: e.Target}
}

func fromBucket(body string) string {
	return strings.Replace(reply(200, body), "\r\n", "\r\nX-Amz-Version-Id: v\r\n", 1)
}

func TestOutboundMoments(t *testing.T) {
	g, b := newGuest(t), &bucket{}
	g.tracker.config.Objects = b
	g.accept(5, get("/a"))
	g.connect(6)
	g.write(6, get("/plain"))
	g.read(6, reply(404, ""))
	g.write(6, "PUT /key HTTP/1.1\r\nHost: s3\r\nTransfer-Encoding: chunked\r\n\r\n")
	g.read(6, "HTTP/1.1 100 Continue\r\nx-amz-id: 1\r\n\r\n")
	g.write(6, chunk("abc")+chunk("de")+"0\r\n\r\n")
	g.read(6, fromBucket(""))
	g.connect(7)
	for range 2 {
		g.write(7, "\x16\x03\x01")
		g.read(7, "\x16\x03")
	}
	g.write(6, get("/hangs"))
	g.wait(3 * time.Second)

	m := g.expect("GET /a 0 running [GET http://h/plain, PUT http://s3/key, 192.0.2.1:80, GET http://h/hangs]")[0].Timeline
	if m[0].Kind != recording.MomentHTTP || m[0].Status != 404 || m[0].Sent != int64(len(get("/plain"))) ||
		m[0].Received != int64(len(reply(404, ""))) || m[0].Duration != 20*time.Microsecond {
		t.Errorf("a plain call: %+v", m[0])
	}
	if m[1].Kind != recording.MomentObjectWrite || m[1].Object.Size != 5 {
		t.Errorf("a write: %+v of %+v", m[1], m[1].Object)
	}
	if m[2].Kind != recording.MomentConnection || m[2].Sent != 6 || m[2].Received != 4 || m[2].Duration > time.Millisecond {
		t.Errorf("TLS: %+v", m[2])
	}
	if m[3].Status != 0 || m[3].Duration < 3*time.Second {
		t.Errorf("a call that waits: %+v", m[3])
	}
	if len(b.seen) != 1 || b.seen[0].Request.Get("Host") != "s3" || b.seen[0].Response.Get("X-Amz-Version-Id") != "v" || b.seen[0].Peer.Port() != 80 {
		t.Errorf("examined %+v", b.seen)
	}
}

func TestReferencesCoverExactlyTheBody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newGuest(t)
		g.tracker.config.Objects = &bucket{}
		if rapid.Bool().Draw(t, "seen to connect") {
			g.connect(6)
		}
		for _, key := range []string{"/one", "/two"} {
			body := rapid.StringN(0, 300, -1).Draw(t, "body")
			g.write(6, get(key))
			var referred string
			var ref Reference
			for _, piece := range cut(t, fromBucket(body), 200) {
				if ref.Remaining > 0 && rapid.Bool().Draw(t, "left out") {
					ref = g.Received(g.next(), 6, len(piece), nil)
				} else if ref = g.read(6, piece); ref.Size == 0 {
					continue
				}
				if ref.Name != key || ref.Offset != uint64(100+len(referred)) || ref.Remaining != int64(len(body)-len(referred)-ref.Size) {
					t.Fatalf("%+v after %d of %d bytes", ref, len(referred), len(body))
				}
				referred += piece[ref.Skip:][:ref.Size]
			}
			if referred != body {
				t.Fatalf("referred to %q, want %q", referred, body)
			}
		}
	})
}

func TestNoReferenceAfterAResponseOutOfTurn(t *testing.T) {
	g := newGuest(t)
	g.tracker.config.Objects = &bucket{}
	g.connect(6)
	g.read(6, fromBucket("one"))
	g.write(6, get("/one"))
	g.write(6, get("/two"))
	if ref := g.read(6, fromBucket("two")); ref.Size != 0 {
		t.Errorf("%+v", ref)
	}
}

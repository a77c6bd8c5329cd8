package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// talk feeds a conversation turns that begin with > or <, in pieces of some size, and describes its exchanges.
func talk(whole bool, size int, turns ...string) (lines []string) {
	var all []*Exchange
	c := &Conversation{Peer: "peer", Whole: whole, Asked: func(x *Exchange) { all = append(all, x) }}
	for i, turn := range turns {
		pieces := slices.Collect(slices.Chunk([]byte(turn[1:]), size))
		if i == 0 {
			pieces = [][]byte{[]byte(turn[1:])} // by which the protocol is told
		}
		for _, piece := range pieces {
			if turn[0] == '>' {
				c.Sent(Stamp{}, piece)
			} else {
				c.Received(Stamp{}, piece)
			}
		}
	}
	c.HungUp(Stamp{})
	for _, x := range all {
		line := fmt.Sprint(x.Name(), ": ", x.Ending)
		switch {
		case x.Response != nil:
			line += fmt.Sprintf(" %q %d %q", x.Request.Body, x.Response.Status, x.Response.Body)
		case x.Protocol == Redis || x.Protocol == Postgres:
			line += " " + x.Result()
		case x.Protocol == Other:
			line += " " + string(x.Reply)
		}
		lines = append(lines, line+strings.Repeat(" (lacking)", min(len(x.Lacks), 1)))
	}
	return lines
}

func pg(messages ...string) (text string) {
	for _, m := range messages {
		text += string(binary.BigEndian.AppendUint32([]byte{m[0]}, uint32(len(m)+3))) + m[1:]
	}
	return text
}

// frames returns an exchange on a stream, whose headers are compressed against the earlier ones.
func frames(encoders *[2]*hpack.Encoder, block *bytes.Buffer, stream uint32, path string) (turns []string) {
	for side, fields := range [][]string{{":method", "GET", ":authority", "host", ":path", path}, {":status", "200"}} {
		block.Reset()
		for pair := range slices.Chunk(fields, 2) {
			_ = encoders[side].WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
		}
		out := bytes.NewBufferString("><"[side:][:1])
		framer := h2.NewFramer(out, nil)
		_ = framer.WriteHeaders(h2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: side == 0, PadLength: 3})
		if side == 1 {
			_ = framer.WriteData(stream, true, []byte(path))
		}
		turns = append(turns, out.String())
	}
	return turns
}

type conversation struct {
	name  string
	whole bool
	turns []string
	want  []string
}

func conversations() []conversation {
	block := new(bytes.Buffer)
	encoders := &[2]*hpack.Encoder{hpack.NewEncoder(block), hpack.NewEncoder(block)}
	first, second, third := frames(encoders, block, 1, "/a"), frames(encoders, block, 3, "/a"), frames(encoders, block, 5, "/b")
	const bind = "B\x00s\x00\x00\x00\x00\x02\x00\x00\x00\x01x\xff\xff\xff\xff\x00\x00"
	return []conversation{
		{"HTTP/1", true, []string{
			">PUT /a HTTP/1.1\r\nHost: h\r\nX-Amz-Content-Sha256: STREAMING-X\r\nContent-Length: 22\r\n\r\n", "<HTTP/1.1 100 Continue\r\n\r\n", ">2;sig=1\r\nhi\r\n0;s=2\r\n\r\n",
			">HEAD /b HTTP/1.1\nHost: h\n\nGET /c HTTP/1.1\r\nHost: h\r\n\r\n",
			"<HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\nT: 1\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nHTTP/1.0 404\r\n\r\nrest",
		}, []string{`PUT http://h/a: answered "hi" 200 "ab"`, `HEAD http://h/b: answered "" 200 ""`, `GET http://h/c: answered "" 404 "rest"`}},
		{"cut short", true, []string{">GET / HTTP/1.1\r\n\r\n", "<HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab"}, []string{`GET http://peer/: hung-up "" 200 "ab"`}},
		{"HTTP/2", true, slices.Concat([]string{">" + preface}, first, second), []string{`GET http://host/a: answered "" 200 "/a"`, `GET http://host/a: answered "" 200 "/a"`}},
		{"HTTP/2 in mid-stream", false, slices.Concat(second, third), []string{`GET http://peer/...: answered "" 200 "/a" (lacking)`, `GET http://peer/b: answered "" 200 "/b" (lacking)`}},
		{"Redis", false, []string{
			">*2\r\n$4\r\nauth\r\n$2\r\npw\r\n", ">*2\r\n$3\r\nGET\r\n$3\r\na b\r\n*1\r\n$4\r\nKEYS\r\n", "<+OK\r\n>1\r\n+push\r\n$-1\r\n%1\r\n$1\r\nk\r\n*2\r\n:1\r\n_\r\n",
		}, []string{"AUTH: answered OK", `GET "a b": answered nil`, "KEYS: answered 1 items"}},
		{"PostgreSQL", true, []string{
			">\x00\x00\x00\x08\x04\xd2\x16\x2f", "<N", ">\x00\x00\x00\x09\x00\x03\x00\x00\x00", "<" + pg("R\x00\x00\x00\x0a"), ">" + pg("psecret"), "<" + pg("R\x00\x00\x00\x00", "Sa\x00b\x00", "ZI"),
			">" + pg("Ps\x00SELECT  $1\x00\x00\x00", bind, "DP\x00", "E\x00\x00\x00\x00\x00", "S"), "<" + pg("1", "2", "Tt", "Dd", "CSELECT 1\x00", "ZI"),
			">" + pg("P\x00oops\x00\x00\x00", "S", "QEND\x00"), "<" + pg("ESERROR\x00Mbad\x00\x00", "ZI", "CCOMMIT\x00", "ZI"),
		}, []string{": answered done", "SELECT $1 [x, NULL]: answered SELECT 1", "END: answered COMMIT", "oops: answered ERROR: bad"}},
		{"PostgreSQL in mid-stream", false, []string{">" + pg(bind, "E\x00\x00\x00\x00\x00", "S"), "<" + pg("2", "CUPDATE 2\x00", "ZI")},
			[]string{"EXECUTE s [x, NULL]: answered UPDATE 2 (lacking)"}},
		{"another", true, []string{"<hello", ">one", "<1", ">two"}, []string{"a connection to peer: answered hello", "one to peer: answered 1", "two to peer: hung-up "}},
	}
}

func TestConversations(t *testing.T) {
	for _, c := range conversations() {
		for _, size := range []int{1, 7, 1 << 20} {
			if got := talk(c.whole, size, c.turns...); !slices.Equal(got, c.want) {
				t.Errorf("%s, in pieces of %d:\n got %q\nwant %q", c.name, size, got, c.want)
			}
		}
	}
}

func FuzzConversation(f *testing.F) {
	for _, c := range conversations() {
		var sides [2]string
		for _, turn := range c.turns[1:] {
			sides[strings.IndexByte("><", turn[0])] += turn[1:]
		}
		f.Add(c.whole, c.turns[0][1:], sides[0], sides[1])
	}
	f.Fuzz(func(t *testing.T, whole bool, first, sent, received string) {
		PeerOf([]byte(first))
		if lines := talk(whole, 5, ">"+first, ">"+sent, "<"+received); len(lines) > 1+len(first)+len(sent) {
			t.Fatalf("%d exchanges", len(lines))
		}
	})
}

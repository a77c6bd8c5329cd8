package compare

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/bodydiff"
	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// An exchange is something that a call asked of another server.
type exchange struct {
	name, kind string // those with one name are counterparts, and failing that those of one kind
	from, to   time.Time
	status     int    // of HTTP
	ending     string // if there was no answer
	object     *objectUse

	// These are known only from a replay.
	heard          *wire.Exchange
	sent, received []byte
}

// exchanges replays a call. If that fails, it returns those of the timeline.
func (c Call) exchanges() (all []*exchange, err error) {
	heard, err := listen(c)
	if err != nil {
		return noted(c.Invocation), err
	}
	began := c.Recording.Manifest.Started
	for _, h := range heard {
		x := &exchange{heard: h, from: began.Add(h.Asked.Time), to: began.Add(max(h.Asked.Time, h.Ended.Time)), sent: h.Data, received: h.Reply}
		x.describe(c.Invocation)
		all = append(all, x)
	}
	return all, nil
}

func (x *exchange) describe(inv *recording.Invocation) {
	h := x.heard
	x.ending = map[wire.Ending]string{wire.Waiting: "no answer", wire.HungUp: "hung up"}[h.Ending]
	if h.Request == nil {
		verb, _, _ := strings.Cut(h.Statement, " ")
		x.name, x.kind = h.Name(), string(h.Protocol)+" "+verb
		switch {
		case h.Protocol == wire.Dial:
			x.ending = "failed"
		case h.Protocol == wire.Other:
			x.name = "an exchange with " + cmp.Or(h.Peer, "an earlier connection")
		case h.Protocol == wire.Redis && (strings.EqualFold(verb, "AUTH") || strings.EqualFold(verb, "HELLO")):
			x.name = verb // whose password has no name to be known by
		}
		if size, value, _ := bytes.Cut(h.Reply, []byte("\r\n")); h.Protocol == wire.Redis && bytes.HasPrefix(size, []byte("$")) {
			x.received = bytes.TrimSuffix(value, []byte("\r\n"))
		} else if h.Protocol == wire.Redis {
			x.received = bytes.ReplaceAll(value, []byte("\r\n"), []byte("\n")) // its outcome has the first line
		}
		return
	}
	x.name, x.kind = h.Request.Method+" "+withoutQuery(h.URL()), h.Request.Method+" "+h.Request.Host
	x.sent = bodydiff.Decode(h.Request.Header.Get("Content-Encoding"), h.Request.Body)
	var header http.Header
	if p := h.Response; p != nil {
		x.status, header, x.received = p.Status, p.Header, bodydiff.Decode(p.Header.Get("Content-Encoding"), p.Body)
	}
	x.use(objectOf(h.Request, header, inv))
}

func (x *exchange) use(object *objectUse) {
	if x.object = object; object != nil {
		x.name, x.kind = string(object.verb)+" "+object.name, string(object.verb)
	}
}

// noted returns the exchanges as the recorder saw them, with no content and nothing from within TLS.
func noted(inv *recording.Invocation) (all []*exchange) {
	for _, m := range inv.Timeline {
		x := &exchange{from: inv.Started.Add(m.At), to: inv.Started.Add(m.At + m.Duration), status: m.Status}
		switch x.name, x.kind = withoutQuery(m.Text), withoutQuery(m.Text); {
		case m.Object != nil:
			method, _, _ := strings.Cut(m.Text, " ")
			x.use(&objectUse{verb: verbs[method], name: objectName(m.Object.Bucket, m.Object.Key), version: m.Object.Version})
		case m.Kind != recording.MomentHTTP && m.Kind != recording.MomentConnection:
			continue
		}
		all = append(all, x)
	}
	return all
}

func (x *exchange) teach(m *mask.Masker) {
	const most = 64 << 10
	if x.heard == nil {
		return
	} else if q := x.heard.Request; q != nil {
		m.Learn(q.Target)
		for name, values := range q.Header {
			m.Learn(name + ": " + strings.Join(values, ", "))
		}
	}
	m.Learn(string(x.sent[:min(len(x.sent), most)]))
	m.Learn(string(x.received[:min(len(x.received), most)]))
}

func (x *exchange) took() time.Duration {
	if x == nil {
		return 0
	}
	return x.to.Sub(x.from)
}

func (x *exchange) outcome() string {
	switch {
	case x == nil:
		return "not made"
	case x.status != 0 && x.ending != "":
		return fmt.Sprint(x.status, ", cut short")
	case x.status != 0:
		return fmt.Sprint(x.status)
	case x.ending == "" && !x.isOpaque() && (x.heard.Protocol == wire.Redis || x.heard.Protocol == wire.Postgres):
		return x.heard.Result()
	}
	return cmp.Or(x.ending, "answered")
}

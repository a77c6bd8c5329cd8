//go:build linux && amd64

package rerun

import (
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/internal/wiretap"
)

func statements(r *recording.Recording, call *recording.Invocation, o replay.Options) (moments []recording.Moment, err error) {
	const most = 1000
	if !slices.ContainsFunc(call.Timeline, func(m recording.Moment) bool { return m.Kind == recording.MomentConnection }) {
		return nil, nil
	}
	heard, err := wiretap.Call(r, call, o, nil)
	began, sure := call.Started.Sub(r.Manifest.Started), !slices.ContainsFunc(call.Timeline, func(m recording.Moment) bool { return m.Guessed })
	for _, x := range heard {
		m := recording.Moment{
			Kind: recording.MomentKind(x.Protocol), At: max(x.Asked.Time-began, 0), Duration: max(x.Ended.Time-x.Asked.Time, 0),
			Log: x.Log, Event: x.Asked.Event, Text: x.Name(), Guessed: !sure,
		}
		switch {
		case x.Foreign || len(moments) == most:
			continue
		case x.Protocol == wire.Redis, x.Step == wire.Query, x.Step == wire.Execute:
			m.Text += " -> " + x.Result()
		case x.Protocol == wire.HTTP && (x.TLS || x.Request.HTTP2): // the recorder has listed the others
			if m.Sent = int64(len(x.Request.Body)); x.Response != nil {
				m.Status, m.Received = x.Response.Status, int64(len(x.Response.Body))
			}
		default:
			continue
		}
		moments = append(moments, m)
	}
	return moments, err
}

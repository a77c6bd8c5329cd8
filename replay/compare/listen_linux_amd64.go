package compare

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/internal/wiretap"
)

// listen replays a call, and returns the exchanges that are its own.
func listen(c Call) (own []*wire.Exchange, err error) {
	if missing := c.Invocation.Missing; missing != "" {
		return nil, &replay.IncompleteError{Missing: []string{printable.Text(missing)}}
	}
	heard, err := wiretap.Call(c.Recording, c.Invocation, c.Options, nil)
	for _, h := range heard {
		if h.Foreign {
			continue
		} else if h.Ending == wire.Waiting && h.Protocol != wire.Dial {
			h.Ended.Time = c.abandoned(h)
		}
		own = append(own, h.Exchange)
	}
	return own, err
}

// abandoned returns when the wait for an answer that never came was over: as its connection was closed, or else
// with the call.
func (c Call) abandoned(h wiretap.Heard) time.Duration {
	end := c.Invocation.Started.Add(c.Invocation.Duration).Sub(c.Recording.Manifest.Started)
	log, err := c.Recording.OpenLogAt(h.Log, h.Asked.Event)
	if err != nil {
		return end
	}
	defer log.Close()
	var descriptor *uint64
	for e, err := log.Next(); err == nil && e.Time < end; e, err = log.Next() {
		if i := slices.IndexFunc(e.Effects, func(f recording.Effect) bool { return f.Op == recording.Sent }); i >= 0 && descriptor == nil {
			descriptor = new(e.Effects[i].Offset)
		}
		calls := e.Kind == recording.Call || e.Kind == recording.Enter
		if e.Kind == recording.End || calls && e.Number == unix.SYS_CLOSE && descriptor != nil && slices.Equal(e.Args, []uint64{*descriptor}) {
			return e.Time
		}
	}
	return end
}

package compare

import (
	"github.com/reprise-faas/reprise/internal/printable"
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
		if !h.Foreign {
			own = append(own, h.Exchange)
		}
	}
	return own, err
}

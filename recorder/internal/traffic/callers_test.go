package traffic

import (
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

func TestCallerThatLeavesUnnoticed(t *testing.T) {
	const answer = "HTTP/1.1 204 No Content\r\n\r\n"
	for name, c := range map[string]struct {
		open           []bool
		answeredBefore bool // the last look, though that is told only after it
		want           recording.Outcome
	}{
		"waits":                {[]bool{true, true}, false, recording.OutcomeOK},
		"gives up":             {[]bool{true, false}, false, recording.OutcomeTimeout},
		"closes one side":      {[]bool{false, false}, false, recording.OutcomeOK},
		"leaves once answered": {[]bool{true, false}, true, recording.OutcomeOK},
	} {
		g := newGuest(t)
		g.read(4, "GET / HTTP/1.1\r\n\r\n")
		for _, open := range c.open {
			g.wait(200 * time.Millisecond)
			g.LookForCallers(g.now.Time, func(fd int32) (bool, bool) { return open, fd == 4 })
		}
		if !c.answeredBefore {
			g.wait(0)
		}
		g.Sent(g.next(), 4, len(answer), []byte(answer), nil)
		g.wait(time.Minute)
		if got := (*g.emitted)[len(*g.emitted)-1].Outcome; got != c.want {
			t.Errorf("%s: the outcome is %s, want %s", name, got, c.want)
		}
	}
}

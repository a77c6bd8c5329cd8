package traffic

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

// One request may pass through several recorded processes, such as a watchdog and its child. It is one
// invocation all the same: that of the last to get it, which runs the handler. The others are relays.

// identify gives a new call its id, and finds out whether it is listed.
func (t *Tracker) identify(c *call, h *head) {
	if !t.config.TrustIDs {
		c.ID, c.unlisted = t.mint(c.began), isProbe(c.Target)
		t.matchWatchdog(c)
		return
	}
	if c.ID = parseID(h.invocation); c.ID == uuid.Nil {
		c.unlisted = true // the provider's own probe, or traffic within the container
		return
	}
	c.Parent = parseID(h.parent)
	switch other := t.claims[c.ID]; {
	case other == nil:
		t.claims[c.ID] = c
	case other.process == c.process:
		c.unlisted = true // the handler has called its own server, with the headers that it got
	case other.began <= c.began:
		t.claims[c.ID] = c
		other.relayTo(c)
	default:
		c.relayTo(other)
	}
}

func parseID(text []byte) uuid.UUID {
	id, err := uuid.ParseBytes(text)
	if err != nil || id.Version() != 7 {
		return uuid.Nil
	}
	return id
}

// isProbe knows the paths that an orchestrator polls on a watchdog.
func isProbe(target string) bool { return target == "/_/health" || target == "/_/ready" }

// matchWatchdog finds the relay of a call that has no id in its request. Only a watchdog is taken for
// one, since two workers of a server may well get the same request at once.
func (t *Tracker) matchWatchdog(c *call) {
	if t.watchdog == nil || t.watchdog == c.process {
		return
	}
	path, _, _ := strings.Cut(c.Target, "?")
	for _, outer := range slices.Concat(t.held, t.watchdog.running) {
		outerPath, _, _ := strings.Cut(outer.Target, "?")
		if outer.process == t.watchdog && !outer.unlisted && outer.began <= c.began && (!outer.finished || outer.ended >= c.began) &&
			outer.Method == c.Method && outerPath == path && outer.CallID == c.CallID {
			c.ID = outer.ID // under which it may be listed already
			outer.relayTo(c)
			return
		}
	}
}

// relayTo lets another call stand for this one. It notes this process, which holds the caller's data too.
func (c *call) relayTo(inner *call) {
	c.unlisted, c.inner, inner.outer = true, causeOf(inner), causeOf(c)
	m := &moment{began: c.began}
	m.Kind, m.Log, m.Event, m.Text = recording.MomentRelay, c.Log, c.firstEvent, c.process.program
	m.giveTo(causeOf(inner))
	for _, earlier := range slices.Clone(c.moments) {
		if earlier.Kind == recording.MomentRelay {
			earlier.giveTo(causeOf(inner))
		}
	}
}

// passLines gives a server's call the log lines of its relay, through which the server's own go.
func (c *call) passLines() {
	inner := c.inner.alive()
	if inner == nil || inner.Stream != 0 {
		return
	}
	for _, m := range slices.Clone(c.moments) {
		if m.Kind == recording.MomentStdout || m.Kind == recording.MomentStderr {
			m.giveTo(causeOf(inner).guessedIf(m.owner.guessed))
		}
	}
}

// forget is the end of what identify has begun.
func (t *Tracker) forget(c *call) {
	if c.passLines(); c.outer.alive() != nil {
		c.outer.call.passLines()
	}
	if t.claims[c.ID] == c {
		delete(t.claims, c.ID)
	}
}

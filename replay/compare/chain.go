package compare

import (
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
)

// maxContent is how much of an object's text is shown.
const maxContent = 60

// A Chain is some calls, and what they did to objects.
type Chain struct {
	Calls    []Member     `json:"calls"`    // each after the one that made it
	Accesses []Access     `json:"accesses"` // in the order in which they ended
	Lost     []LostUpdate `json:"lostUpdates"`
}

// A Member is a call of a chain. One that is not recorded, or that the reader may not see, has no Function.
type Member struct {
	Summary
	Parent uuid.UUID `json:"parent,omitzero"`
	Depth  int       `json:"depth"`
	// Bystander means that it is none of the calls asked for, but wrote one of their objects meanwhile.
	Bystander bool `json:"bystander,omitempty"`
}

// An Access is one use of an object.
type Access struct {
	Call    uuid.UUID `json:"call"`
	Verb    Verb      `json:"verb"`
	Object  string    `json:"object"`
	Version string    `json:"version,omitempty"`
	Status  int       `json:"status"` // 0 if no answer came
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended"`
	Size    int       `json:"size,omitempty"`
	Text    string    `json:"text,omitempty"` // how the content begins, if it is text
}

// A LostUpdate has indexes of Accesses. One call made Read, and then Overwrite without having seen Lost.
type LostUpdate struct {
	Read      int `json:"read"`
	Lost      int `json:"lost"`
	Overwrite int `json:"overwrite"`
}

// Add replays a call, and notes its accesses. If it has no Recording, why says so, and only its timeline is read.
// Close must follow the last.
func (c *Chain) Add(m Member, call Call, why error, masker *mask.Masker) {
	exchanges := noted(call.Invocation)
	if why == nil {
		exchanges, why = call.exchanges()
	}
	for _, x := range exchanges {
		x.teach(masker)
	}
	m.Summary = summarise(call.Invocation, masker, why)
	c.Calls = append(c.Calls, m)
	for _, x := range exchanges {
		if x.object != nil {
			c.Accesses = append(c.Accesses, x.access(m.ID, masker))
		}
	}
}

func (x *exchange) access(call uuid.UUID, m *mask.Masker) Access {
	const margin = 4 << 10 // so that a secret at the cut is seen whole
	a := Access{Call: call, Verb: x.object.verb, Object: x.object.name, Version: x.object.version, Status: x.status, Began: x.from, Ended: x.to}
	if x.heard == nil || !a.succeeded() {
		return a
	}
	content := map[string][]byte{http.MethodGet: x.received, http.MethodPut: x.sent}[x.heard.Request.Method]
	if a.Size = len(content); utf8.Valid(content) && !slices.Contains(content, 0) {
		text := strings.Join(strings.Fields(m.Text(string(content[:min(len(content), margin)]))), " ")
		if a.Text = text; len(text) > maxContent {
			a.Text = strings.ToValidUTF8(text[:maxContent], "") + "..."
		}
	}
	return a
}

func (a *Access) succeeded() bool { return a.Status >= 200 && a.Status < 300 }
func (a *Access) changes() bool   { return a.Verb != Read && a.succeeded() }
func (a *Access) observes() bool {
	return a.Verb == Read && (a.succeeded() || a.Status == http.StatusNotFound || a.Status == http.StatusNotModified)
}

// Touches reports whether any call so far has used an object.
func (c *Chain) Touches(bucket, key string) bool {
	name := objectName(bucket, key)
	return slices.ContainsFunc(c.Accesses, func(a Access) bool { return a.Object == name })
}

// Close puts the accesses in order, and finds the lost updates.
func (c *Chain) Close() {
	slices.SortStableFunc(c.Accesses, func(a, b Access) int { return a.Ended.Compare(b.Ended) })
	c.Accesses, c.Lost = append([]Access{}, c.Accesses...), []LostUpdate{}
	byObject := map[string][]int{}
	for i, a := range c.Accesses {
		byObject[a.Object] = append(byObject[a.Object], i)
	}
	for i, a := range c.Accesses {
		if a.changes() && a.Verb == Write {
			c.findLost(i, byObject[a.Object])
		}
	}
}

// findLost looks for what others wrote between a write, and the version on which its call has based it. uses are
// all of its object's.
func (c *Chain) findLost(overwrite int, uses []int) {
	call, read, known := c.Accesses[overwrite].Call, -1, -1
	for _, i := range uses {
		if a := &c.Accesses[i]; i < overwrite && a.Call == call && a.observes() {
			read, known = i, c.lastSeenBy(i, uses)
		} else if i < overwrite && a.Call == call && a.changes() {
			known = i // what it has overwritten already is not lost twice
		}
	}
	for _, i := range uses {
		if a := &c.Accesses[i]; read >= 0 && known < i && i < overwrite && a.Call != call && a.changes() {
			c.Lost = append(c.Lost, LostUpdate{read, i, overwrite})
		}
	}
}

// lastSeenBy returns the change whose result a read has got, or -1. The version tells, if it is one of those.
// Otherwise that is the last change which had ended before the read began.
func (c *Chain) lastSeenBy(read int, uses []int) (seen int) {
	r, byVersion, byTime := &c.Accesses[read], -1, -1
	for _, i := range uses {
		a := &c.Accesses[i]
		// A version counts for more than two machines' clocks. An ETag does not, since it comes back with its content.
		switch begun := a.Began.Before(r.Ended); {
		case !a.changes():
		case a.Version == r.Version && r.Version != "" && (begun || !strings.HasSuffix(r.Version, `"`)):
			byVersion = i
		case a.Ended.Before(r.Began), begun && a.Verb == Delete && r.Status == http.StatusNotFound, a.Version == "" && i < read:
			byTime = i
		}
	}
	if byVersion >= 0 {
		return byVersion
	}
	return byTime
}

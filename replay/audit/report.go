package audit

import (
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/replay/debug"
)

// A Report is what an audit has found.
type Report struct {
	Function string    `json:"function,omitempty"` // empty for all
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	Subject  uuid.UUID `json:"subject,omitzero"` // the call, if one was audited

	Findings []Finding `json:"findings"` // in the order of time
	// Episodes are the subject, those with findings, and those that links lead to; the oldest first.
	Episodes []Episode `json:"calls"`
	Links    []Link    `json:"links"`
	Coverage Coverage  `json:"coverage"`
	Rules    []Rule    `json:"rules"`
	// Recordings are those of the episodes, or if there are none, all that were audited.
	Recordings []uuid.UUID `json:"recordings"`
}

// An Episode is a call, or what a process did outside any.
type Episode struct {
	// ID is the invocation's. Outside any it is the recording's, a slash and a number.
	ID        string    `json:"id"`
	IsCall    bool      `json:"isCall"`
	Function  string    `json:"function"`
	Recording uuid.UUID `json:"recording,omitzero"`
	Started   time.Time `json:"started"`

	CallID   string        `json:"callId,omitempty"`
	Method   string        `json:"method,omitempty"`
	Path     string        `json:"path,omitempty"`
	Status   int           `json:"status,omitempty"`
	Outcome  string        `json:"outcome,omitempty"`
	Duration time.Duration `json:"durationNs,omitempty"`

	Witnessed bool  `json:"witnessed"` // throughout, and with nothing lost
	Received  int64 `json:"receivedBytes"`
	Sent      int64 `json:"sentBytes"` // to the caller and to peers
	// Acts are all that it did if it is the subject, and otherwise those with findings.
	Acts []Act `json:"acts"`
}

// An Act is all that an episode did of one kind to one subject. docs/audit.md lists the kinds.
type Act struct {
	Kind     string    `json:"kind"`
	Subject  string    `json:"subject"`
	Detail   string    `json:"detail,omitempty"`
	Resolved string    `json:"resolved,omitempty"` // where a path's links led; of a leak, the encoding
	Time     time.Time `json:"time"`               // of the first time, as are the next two
	Log      uint32    `json:"log,omitempty"`      // 0 if only the witness saw it
	Event    uint64    `json:"event,omitempty"`
	Count    int       `json:"count"`
	Received int64     `json:"receivedBytes,omitempty"` // or read
	Sent     int64     `json:"sentBytes,omitempty"`     // or written

	Refused   bool `json:"refused,omitempty"`
	InsideTLS bool `json:"insideTLS,omitempty"`
	Witnessed bool `json:"witnessed,omitempty"`
	Guessed   bool `json:"guessed,omitempty"` // it may be that of another call, which overlaps
	Unusual   bool `json:"unusual,omitempty"`

	// Stack has the user's own frames, the innermost first. In a child process with none, they are those that started it.
	Stack []debug.Frame `json:"stack,omitempty"`
}

// A Finding is an episode that a rule has picked out.
type Finding struct {
	ID      string    `json:"id"` // of the episode
	Rule    string    `json:"rule"`
	Level   string    `json:"level"` // error, warning or note
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	Act     *Act      `json:"act,omitempty"`
	// Related is the episode that wrote or ran the file, or that was the first to do the same.
	Related string `json:"related,omitempty"`
	// More is how many later episodes have done the same, and are not named.
	More int `json:"more,omitempty"`
}

// A Link says that one episode has affected another.
type Link struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Kind    string `json:"kind"` // file, program, object or call
	Subject string `json:"subject,omitempty"`
	Version string `json:"version,omitempty"` // of an object
	Guessed bool   `json:"guessed,omitempty"`
}

// Coverage says how far the absence of a finding can be trusted.
type Coverage struct {
	Calls     int    `json:"calls"`     // that the rules ran on
	Witnessed int    `json:"witnessed"` // of those
	Replayed  int    `json:"replayed"`  // of those: all that they sent was searched for secrets
	Known     int    `json:"known"`     // calls that were read, from which it was learned what is usual
	Lost      uint64 `json:"lost"`      // sightings for which the witness had no room

	Doubts []Doubt `json:"doubts,omitempty"`
}

// A Doubt is something that could not be looked at.
type Doubt struct {
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// Package conduct works out what each call of a recording did.
//
// Read goes through the logs once, and runs no recorded code. It follows each process's descriptors and
// working folder, turns system calls into acts, and gives each act to the call that its thread was working
// for. It then holds the witness's testimony against the logs: what only the kernel saw becomes an act too,
// and so does each disagreement. Listen adds what takes a replay, namely the bytes that left.
//
// Nothing here judges whether an act is harmful. All input is untrusted, and all text is as the guest chose it.
package conduct

import (
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// A Kind says what an Act is.
type Kind string

// The kinds, with what each has as its Subject and its Detail.
const (
	Run         Kind = "run"          // a program; its arguments
	Load        Kind = "load"         // a file that is read as code
	Read        Kind = "read"         // a file
	Secret      Kind = "secret"       // a file that is read, and holds one
	Write       Kind = "write"        // a file
	Remove      Kind = "remove"       // a file
	Rename      Kind = "rename"       // the new path; the old
	Link        Kind = "link"         // the new path; the one that it leads to
	Chmod       Kind = "chmod"        // a file; its new mode
	Lookup      Kind = "lookup"       // a name; its addresses
	Peer        Kind = "peer"         // an address and a port, or a socket's path; the name that led there
	Request     Kind = "request"      // a method and a URL; the status
	ObjectRead  Kind = "object-read"  // s3://BUCKET/KEY; the version
	ObjectWrite Kind = "object-write" // likewise
	Listen      Kind = "listen"       // a port
	Privilege   Kind = "privilege"    // a system call; its first argument
	Leak        Kind = "leak"         // a secret's name; where it went
	Gap         Kind = "gap"          // why the log has one

	// These say that the log is not to be trusted. Their Subject is a sentence.
	Tamper       Kind = "tamper"       // the guest has attacked its recorder
	Disagreement Kind = "disagreement" // the kernel saw something else
	Divergence   Kind = "divergence"   // the guest's code does something else when it is replayed
)

// Kinds lists them all.
func Kinds() []Kind {
	return []Kind{
		Run, Load, Read, Secret, Write, Remove, Rename, Link, Chmod, Lookup, Peer, Request, ObjectRead, ObjectWrite,
		Listen, Privilege, Leak, Gap, Tamper, Disagreement, Divergence,
	}
}

// Caller is the Detail of a Leak into the response.
const Caller = "the caller"

// An Act is all that an episode did of one kind to one subject.
type Act struct {
	Episode         *Episode
	Kind            Kind
	Subject, Detail string
	// Resolved is, for a file, where links have led if that is known. For a Leak it is the encoding.
	Resolved string

	First, Last time.Duration // since the recording started
	Log         uint32        // of the first time; 0 if only the witness saw it
	Event       uint64
	Count       int
	In, Out     int64 // bytes

	Guessed    bool // other calls were under way, and it may belong to one of them
	Witnessed  bool // the kernel saw it
	Refused    bool // it was only tried
	Replaces   bool // a Write has emptied the file first
	Inherited  bool // a Peer was dialled before the events that were read
	InsideTLS  bool
	Invocation uuid.UUID // that a Request turned out to be
}

// Time returns that of the first time.
func (a *Act) Time() time.Time { return a.Episode.Source.Manifest.Started.Add(a.First) }

// An Episode is a call with all that it started, or else what a process did outside any call within a minute.
type Episode struct {
	Source  *Source
	Call    *recording.Invocation // without its timeline
	Log     uint32
	Started time.Time
	Acts    []*Act

	StartUp   bool // it is no call, and came before the first of its recording
	IsFirst   bool // it is that call
	Witnessed bool // from its start to its end, with nothing lost
	Heard     bool // all that it sent has been looked at in a replay

	index  map[actKey]*Act // once there are many
	sends  int             // that have not been heard
	unseen bool            // some were sealed
}

type actKey struct {
	kind            Kind
	subject, detail string
}

func keyOf(kind Kind, subject, detail string) actKey {
	if kind == Peer || kind == Lookup || kind == Request { // whose details are learned late
		detail = ""
	}
	return actKey{kind, subject, detail}
}

func (e *Episode) find(key actKey) *Act {
	const few = 16
	if e.index == nil && len(e.Acts) > few {
		e.index = map[actKey]*Act{}
		for _, a := range e.Acts {
			e.index[keyOf(a.Kind, a.Subject, a.Detail)] = a
		}
	}
	if e.index != nil {
		return e.index[key]
	}
	for _, a := range e.Acts {
		if a.Kind == key.kind && keyOf(a.Kind, a.Subject, a.Detail) == key {
			return a
		}
	}
	return nil
}

// A place is where and when something happened.
type place struct {
	time    time.Duration
	log     uint32
	event   uint64
	guessed bool
}

// add returns the act, which is new or has been done once more.
func (e *Episode) add(at place, kind Kind, subject, detail string) *Act {
	key := keyOf(kind, subject, detail)
	a := e.find(key)
	if a == nil {
		a = &Act{Episode: e, Kind: kind, Subject: subject, Detail: detail, First: at.time, Log: at.log, Event: at.event, Guessed: at.guessed}
		if e.Acts, e.Source.acts = append(e.Acts, a), e.Source.acts+1; e.index != nil {
			e.index[key] = a
		}
	}
	a.Count, a.Last = a.Count+1, max(a.Last, at.time)
	return a
}

func (e *Episode) period() (from, until time.Duration) {
	from = e.Started.Sub(e.Source.Manifest.Started)
	if e.Call == nil {
		return from, from
	}
	return from, from + e.Call.Duration
}

// A Source is a recording, and how much of it is to be read.
type Source struct {
	ID       uuid.UUID
	Function string
	Manifest recording.Manifest
	Live     bool // it is still being written

	// Events before From only tell what descriptors are. Calls has those of the period, the oldest first.
	From, Until time.Duration
	Runs        []store.Run
	Calls       []*recording.Invocation
	Testimonies []*testimony.Testimony // which must have been read before Runs

	acts int
}

// NewEpisode returns a call with what its timeline alone tells.
func NewEpisode(s *Source, call *recording.Invocation) *Episode {
	bare := *call
	bare.Timeline = nil
	e := &Episode{Source: s, Call: &bare, Log: call.Log, Started: call.Started}
	began, _ := e.period()
	for _, m := range call.Timeline {
		at := place{began + m.At, m.Log, m.Event, m.Guessed}
		switch {
		case m.Kind == recording.MomentHTTP:
			a := e.add(at, Request, m.Text, statusText(m.Status))
			a.In, a.Out = a.In+m.Received, a.Out+m.Sent
			if m.Invocation != uuid.Nil && a.Invocation != uuid.Nil { // each call that it made needs an act
				a = new(*a)
				a.Count, a.In, a.Out, a.First, a.Event = 1, 0, 0, at.time, at.event
				e.Acts = append(e.Acts, a)
			}
			a.Invocation = m.Invocation
		case m.Object != nil && m.Kind == recording.MomentObjectRead:
			e.add(at, ObjectRead, objectURL(m.Object), m.Object.Version).In += m.Object.Size
		case m.Object != nil:
			e.add(at, ObjectWrite, objectURL(m.Object), m.Object.Version).Out += m.Object.Size
		}
	}
	return e
}

func objectURL(o *recording.ObjectUse) string { return "s3://" + o.Bucket + "/" + o.Key }

// Package verify tells whether a recording replays exactly, and if not, whose fault that is.
//
// A replay that diverges is run twice more from the recording alone, each time on another core. If both go
// wrong in the same way, the recording holds something that its own program does not compute: the recorder has
// missed an input, or the machine has miscomputed. If they disagree, the recording proves nothing against its
// machine.
package verify

import (
	"errors"
	"os"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

// A Verdict is what came of a check.
type Verdict string

// The verdicts.
const (
	Exact     Verdict = "exact"
	Suspect   Verdict = "suspect"   // it diverges in the same way each time
	Unsteady  Verdict = "unsteady"  // its replays disagree with each other
	Unchecked Verdict = "unchecked" // it is incomplete, or cannot be replayed here
)

// A Finding holds nothing from the guest's memory.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Problem string  `json:"problem,omitempty"` // why it is unchecked

	// These say where it diverged. Host and Core are those that recorded a suspect, if they are known.
	Log   uint32  `json:"log,omitempty"`
	Event uint64  `json:"event,omitempty"`
	Host  string  `json:"host,omitempty"`
	Core  *uint16 `json:"core,omitempty"`
}

// Check replays a call, or with none the whole recording.
func Check(r *recording.Recording, inv *recording.Invocation, o replay.Options) Finding {
	host, _ := os.Hostname() // or it is taken for another
	f, d := judge(host != "" && host == r.Manifest.Host, func(attempt int) (err error) {
		if attempt > 0 {
			o.Cache = nil // whose keyframes this machine has computed
			defer pin(attempt)()
		}
		if inv == nil {
			_, err = replay.Run(r, o)
		} else {
			_, err = replay.Invocation(r, inv, o)
		}
		return err
	})
	if f.Verdict == Suspect {
		f.Host, f.Core = r.Manifest.Host, coreBefore(r, d)
	}
	return f
}

// judge takes a divergence for the recording's, unless another machine made that and this one may lack something.
func judge(recordedHere bool, play func(attempt int) error) (Finding, *replay.Divergence) {
	var seen [3]*replay.Divergence
	for attempt := range seen {
		err := play(attempt)
		if err == nil && attempt == 0 {
			return Finding{Verdict: Exact}, nil
		} else if err != nil && !errors.As(err, &seen[attempt]) {
			return Finding{Verdict: Unchecked, Problem: err.Error()}, nil
		}
	}
	d, verdict := seen[0], Unsteady
	if seen[1] != nil && seen[2] != nil && seen[1].IsLike(seen[2]) {
		d, verdict = seen[1], Suspect
	}
	if d.BlamesMachine() && !recordedHere {
		return Finding{Verdict: Unchecked, Problem: "the replay diverged, but this machine may be why: " + d.Cause}, nil
	}
	return Finding{Verdict: verdict, Log: d.Log, Event: d.Event}, d
}

// coreBefore returns the core that the thread was last seen on, or else the first that it is seen on.
func coreBefore(r *recording.Recording, d *replay.Divergence) (core *uint16) {
	origin, err := r.Origin(d.Log, d.Event)
	if err != nil {
		return nil
	}
	log, err := r.OpenLogAt(d.Log, origin.Event)
	if err != nil {
		return nil
	}
	defer log.Close()
	const lookAhead = 1000
	for {
		e, err := log.Next()
		if err != nil || log.Number() >= d.Event && core != nil || log.Number() > d.Event+lookAhead {
			return core
		}
		for i := range e.Effects {
			if noted, ok := e.Effects[i].Core(); ok && e.Thread == d.Thread {
				core = &noted
			}
		}
	}
}

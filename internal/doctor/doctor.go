// Package doctor finds out whether this machine can record and replay.
//
// A version number says little: a container's seccomp profile, a sysctl or a
// security module can withhold what the kernel has. So a probe uses its
// feature the way Reprise does, and the error it meets chooses the remedy.
// Probes undo what they do; one that cannot runs on a thread that is then
// thrown away.
package doctor

import "context"

// Status is the verdict of a check.
type Status string

// The verdicts.
const (
	OK       Status = "ok"
	Missing  Status = "missing"
	Untested Status = "untested" // the probe could not run
	Warning  Status = "warning"  // all works now, but a setting will cost space or replays
)

// The values of Check.Needed.
const (
	forRecord = "record"
	forReplay = "replay"
	forBoth   = "record and replay"
	optional  = ""
)

// Check reports on one feature.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Needed is "record", "replay" or "record and replay", or empty if Reprise
	// works without the feature.
	Needed string `json:"needed"`
	// Detail says what the probe saw.
	Detail string `json:"detail"`
	// Remedy says what to do about it. It is empty when Status is OK.
	Remedy string `json:"remedy"`
}

// Run probes each feature, always in the same order. Once ctx is done, the
// remaining ones are reported as untested.
func Run(ctx context.Context) []Check {
	var checks []Check
	for _, f := range features {
		var check Check
		if err := ctx.Err(); err != nil {
			check = untested(err, "Run the checks again.")
		} else {
			check = f.probe()
		}
		check.Name, check.Needed = f.name, f.needed
		if check.Status == Missing && f.without != "" {
			check.Remedy += " Until then, " + f.without + "."
		}
		checks = append(checks, check)
	}
	return checks
}

type feature struct {
	name    string
	needed  string
	probe   func() Check // gives the status, the detail and the remedy
	without string       // what an optional feature's absence costs
}

func missing(evidence error, remedy string) Check {
	return Check{Status: Missing, Detail: evidence.Error(), Remedy: remedy}
}

func untested(obstacle error, remedy string) Check {
	return Check{Status: Untested, Detail: obstacle.Error(), Remedy: remedy}
}

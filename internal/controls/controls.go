// Package controls holds the operator's say over what is recorded, and the account of what that costs.
//
// Both are files in the data folder, where no guest can reach them. Supervisors look at the rules every
// second or two, so a change needs no daemon and no restart.
package controls

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A Scope is everything, a namespace of the store, or one of its functions.
type Scope struct {
	Namespace string `json:"namespace,omitempty"`
	Function  string `json:"function,omitempty"`
}

// Contains reports whether other is s, or a part of it.
func (s Scope) Contains(other Scope) bool {
	return s.Namespace == "" || s.Namespace == other.Namespace && (s.Function == "" || s.Function == other.Function)
}

func (s Scope) compare(other Scope) int {
	return cmp.Or(cmp.Compare(s.Namespace, other.Namespace), cmp.Compare(s.Function, other.Function))
}

// A Rule holds back recording in a scope.
type Rule struct {
	Scope
	Paused bool     `json:"paused,omitempty"`
	Share  *float64 `json:"share,omitempty"` // of replicas, from 0 to 1
	// Capped means that Share was set by the operator of a namespace, and so cannot raise that of all.
	Capped bool `json:"capped,omitempty"`
	// CrashLoop says why the shim starts a function's containers without the stub, if it does.
	CrashLoop string `json:"crashLoop,omitempty"`
}

// Rules are all that are in force, with at most one for each scope.
type Rules []Rule

func rulesPath(home string) string { return filepath.Join(home, "controls.json") }

// Load reads the rules of a data folder.
func Load(home string) (rules Rules, err error) {
	text, err := os.ReadFile(rulesPath(home))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &rules); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; delete it to record everything", rulesPath(home), err)
	}
	return rules, nil
}

// Paused reports whether any rule pauses a function.
func (rules Rules) Paused(function Scope) bool {
	for _, r := range rules {
		if r.Paused && r.Contains(function) {
			return true
		}
	}
	return false
}

// CrashLoop returns why a function is to be started without the stub, or "".
func (rules Rules) CrashLoop(function Scope) (reason string) {
	for _, r := range rules {
		if r.Scope == function {
			return r.CrashLoop
		}
	}
	return ""
}

// Share returns the part of a function's replicas that is recorded, by the narrowest rule that says.
func (rules Rules) Share(function Scope) float64 {
	narrowest := Rule{Share: new(1.0)}
	for _, r := range rules {
		if r.Share != nil && r.Contains(function) && narrowest.Contains(r.Scope) {
			narrowest = r
		}
	}
	if narrowest.Capped && narrowest.Namespace != "" {
		return min(*narrowest.Share, rules.Share(Scope{}))
	}
	return *narrowest.Share
}

// Package rules judges what a function's calls did.
//
// Some acts are findings whenever they occur, such as a disagreement with the witness. Most are only if they
// are not usual for the function, which is learned from the same recordings: see habits. Users add rules in CEL.
package rules

import (
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/lineage"
)

// A Level says how grave a finding is, as in SARIF.
type Level string

// The levels.
const (
	Error   Level = "error"
	Warning Level = "warning"
	Note    Level = "note"
)

// A Rule is built in, or a user's.
type Rule struct {
	ID      string `json:"id" yaml:"id"`
	Level   Level  `json:"level" yaml:"level"`
	Message string `json:"message" yaml:"message"`
	When    string `json:"when,omitempty" yaml:"when"` // in CEL; empty if it is built in
}

var (
	shell        = Rule{ID: "shell", Level: Error, Message: "A shell is run, and that is not routine for the function."}
	newProgram   = Rule{ID: "new-program", Level: Warning, Message: "A program is run that the function does not usually run."}
	newPeer      = Rule{ID: "new-peer", Level: Warning, Message: "A peer is reached, or a name looked up, that is not usual for the function."}
	planted      = Rule{ID: "planted", Level: Error, Message: "A file that the function wrote is later executed, or loaded as code."}
	secretSent   = Rule{ID: "secret-sent", Level: Error, Message: "A secret is in outbound data, and does not routinely go there."}
	unusual      = Rule{ID: "unusual", Level: Note, Message: "Files, buckets, ports, privileges or the amount sent depart from what is usual."}
	tampering    = Rule{ID: "tampering", Level: Error, Message: "The guest has gone around its recorder, or attacked it."}
	disagreement = Rule{ID: "disagreement", Level: Error, Message: "The log is not what the kernel saw, or not what the guest's code does."}
)

// BuiltIn lists the rules that always run.
func BuiltIn() []Rule {
	return []Rule{shell, newProgram, newPeer, planted, secretSent, unusual, tampering, disagreement}
}

// A Finding is an episode that a rule has picked out.
type Finding struct {
	Rule    string
	Level   Level
	Episode *conduct.Episode
	Act     *conduct.Act // nil if it is about the episode as a whole
	Text    string
	Related *conduct.Episode // that the text speaks of
	// More is how many later episodes have done the same, and get no finding of their own.
	More int
}

// How many episodes are named for one thing. That a function has a new database is said by the first few.
const (
	mostNovel = 5
	mostGrave = 100
)

// A Judge knows the habits of one function.
type Judge struct {
	episodes []*conduct.Episode
	habits   habits

	wanted   func(*conduct.Episode) bool
	findings []Finding
	series   map[any]*series
}

// A series is the findings about one thing.
type series struct {
	episodes int
	latest   *conduct.Episode
	last     int // the index of the last that was kept
}

// NewJudge takes all that is known of a function, the oldest first.
func NewJudge(episodes []*conduct.Episode) *Judge {
	j := &Judge{episodes: episodes}
	var traits []trait
	for _, e := range episodes {
		traits = traits[:0]
		for _, a := range e.Acts {
			// The witness knows a program only by where its links lead.
			if traits = append(traits, traitOf(a)); a.Kind == conduct.Run && a.Resolved != "" {
				traits = append(traits, traitOf(&conduct.Act{Kind: conduct.Run, Subject: a.Resolved}))
			}
		}
		j.habits.add(e, traits...)
	}
	return j
}

// IsUsual reports whether an act is. One of a kind that has no habits, such as a request, is.
func (j *Judge) IsUsual(a *conduct.Act) bool {
	switch t := traitOf(a); {
	case t == trait{} || a.Inherited:
		return true
	case t.kind == shellKind:
		return j.habits.isRoutine(t) || a.Episode.StartUp && j.habits.isUsual(t)
	default:
		return j.habits.isUsual(t)
	}
}

// Findings runs the rules on the wanted episodes. The writer of a file that one of those executes is named too.
func (j *Judge) Findings(links []lineage.Link, own []*Compiled, wanted func(*conduct.Episode) bool) ([]Finding, error) {
	j.wanted, j.findings, j.series = wanted, nil, map[any]*series{}
	leaks := j.leakHabits()
	for _, e := range j.episodes {
		if !wanted(e) {
			continue
		}
		for _, a := range e.Acts {
			j.judge(a, leaks)
		}
		for _, rule := range own {
			if err := rule.apply(j, e); err != nil {
				return nil, err
			}
		}
	}
	j.judgePrograms(links)
	j.judgeVolumes()
	return j.findings, nil
}

// add keeps the findings of the first episodes for each topic.
func (j *Judge) add(topic any, most int, f Finding) {
	if f.Episode == nil {
		f.Episode = f.Act.Episode
	}
	s := j.series[topic]
	if s == nil {
		s = new(series)
		j.series[topic] = s
	}
	isNext := s.latest != f.Episode
	if s.latest = f.Episode; isNext {
		s.episodes++
	}
	if s.episodes <= most {
		s.last, j.findings = len(j.findings), append(j.findings, f)
	} else if isNext {
		j.findings[s.last].More++
	}
}

func (r Rule) on(a *conduct.Act, text string) Finding {
	return Finding{Rule: r.ID, Level: r.Level, Act: a, Text: text}
}

func (j *Judge) judge(a *conduct.Act, leaks map[string]*habits) {
	switch a.Kind {
	case conduct.Tamper:
		j.add(a.Subject, mostGrave, tampering.on(a, a.Subject))
	case conduct.Disagreement, conduct.Divergence:
		j.add(a.Kind, mostGrave, disagreement.on(a, a.Subject))
	case conduct.Leak:
		j.judgeLeak(a, leaks[a.Detail])
	default:
		if !j.IsUsual(a) {
			j.judgeNovelty(a)
		}
	}
}

func (j *Judge) judgeNovelty(a *conduct.Act) {
	t := traitOf(a)
	rule, most := unusual, mostNovel
	switch t.kind {
	case shellKind:
		rule, most = shell, mostGrave
	case conduct.Run:
		rule = newProgram
	case conduct.Peer, conduct.Lookup:
		rule = newPeer
	}
	// One file of a folder stands for the rest. A new version may read anything as it starts.
	if s := j.series[t]; rule == unusual && (a.Episode.StartUp || s != nil && s.latest == a.Episode) {
		return
	}
	known := j.habits.byTrait[t]
	f := rule.on(a, a.Describe())
	if known.count == 1 {
		f.Text += ", as no other call does"
	} else if f.Text += fmt.Sprintf(", as %d of %d calls do", known.count, j.habits.episodes); known.earliest != a.Episode {
		f.Related = known.earliest
	}
	j.add(t, most, f)
}

// judgeVolumes needs enough calls for the largest ordinary ones to be among them.
func (j *Judge) judgeVolumes() {
	const factor, floor = 10, 64 << 10
	var sizes []int64
	for _, e := range j.episodes {
		if e.Call != nil {
			sizes = append(sizes, e.Sent())
		}
	}
	if len(sizes) < manyEpisodes {
		return
	}
	slices.Sort(sizes)
	large := sizes[(len(sizes)-1)*99/100]
	for _, e := range j.episodes {
		if sent := e.Sent(); e.Call != nil && sent > factor*large+floor && j.wanted(e) {
			f := unusual.on(nil, fmt.Sprintf("it sends %d bytes, where 99%% of calls send at most %d", sent, large))
			f.Episode = e
			j.add("volume", mostNovel, f)
		}
	}
}

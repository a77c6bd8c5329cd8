package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/lineage"
)

// A history is so many calls, a second apart, each of which has the acts that do gives it.
type history struct {
	calls int
	do    func(i int) []conduct.Act
}

// judged returns "INDEX RULE" for each finding.
func (h history) judged(t *testing.T, own ...Rule) (found []string) {
	t.Helper()
	source, index := new(conduct.Source), map[*conduct.Episode]int{}
	source.Manifest.Started = time.Unix(1e9, 0)
	var episodes []*conduct.Episode
	for i := range h.calls {
		at := time.Duration(i) * time.Second
		e := &conduct.Episode{Source: source, Call: &recording.Invocation{Target: fmt.Sprint("/", i)}, Started: source.Manifest.Started.Add(at), IsFirst: i == 0, Heard: true}
		for n, a := range h.do(i) {
			a.Episode, a.First, a.Count = e, at+time.Duration(n), 1
			e.Acts = append(e.Acts, &a)
		}
		episodes, index[e] = append(episodes, e), i
	}
	compiled, err := Compile(own)
	if err != nil {
		t.Fatal(err)
	}
	findings, err := NewJudge(episodes).Findings(lineage.Find(episodes), compiled, func(*conduct.Episode) bool { return true })
	if err != nil {
		return []string{err.Error()}
	}
	for _, f := range findings {
		if found = append(found, fmt.Sprint(index[f.Episode], " ", f.Rule)); f.More > 0 {
			found[len(found)-1] += fmt.Sprint(" +", f.More)
		}
	}
	return found
}

func when(holds func(i int) bool, acts ...conduct.Act) func(int) []conduct.Act {
	return func(i int) []conduct.Act {
		if holds(i) {
			return acts
		}
		return nil
	}
}

func at(indices ...int) func(int) bool {
	return func(i int) bool { return slices.Contains(indices, i) }
}

func every(n int) func(int) bool { return func(i int) bool { return i%n == n-1 } }

func both(first, second func(int) []conduct.Act) func(int) []conduct.Act {
	return func(i int) []conduct.Act { return slices.Concat(first(i), second(i)) }
}

func TestBuiltInRules(t *testing.T) {
	peer := conduct.Act{Kind: conduct.Peer, Subject: "192.0.2.1:443"}
	leak := conduct.Act{Kind: conduct.Leak, Subject: "$KEY", Detail: peer.Subject}
	shell := conduct.Act{Kind: conduct.Run, Subject: "/bin/sh"}
	write := conduct.Act{Kind: conduct.Write, Subject: "/tmp/a", Replaces: true}
	run := conduct.Act{Kind: conduct.Run, Subject: "/tmp/a"}
	scratch := when(every(1), conduct.Act{Kind: conduct.Write, Subject: "/tmp/scratch"})
	for name, c := range map[string]struct {
		history
		want string
	}{
		"a rare peer that was there all along": {history{10_000, when(every(500), peer)}, ""},
		"a peer of one call":                   {history{1000, when(at(400), peer)}, "400 new-peer"},
		"a beacon in every call from then on":  {history{1000, when(func(i int) bool { return i >= 100 }, peer)}, "100 new-peer,101 new-peer,102 new-peer,103 new-peer,104 new-peer +895"},
		"an early burst":                       {history{1000, when(at(3, 4, 5, 6, 7), peer)}, "3 new-peer,4 new-peer,5 new-peer,6 new-peer,7 new-peer"},
		"warming up":                           {history{1000, when(at(0), peer, conduct.Act{Kind: conduct.Run, Subject: "/sbin/ldconfig"})}, ""},
		"the only call":                        {history{1, when(at(0), peer, leak)}, "0 new-peer,0 secret-sent"},
		"addresses that come and go": {history{100, func(i int) []conduct.Act {
			return []conduct.Act{{Kind: conduct.Peer, Subject: fmt.Sprintf("192.0.2.%d:443", i), Detail: "s3.example"}}
		}}, ""},

		"a shell in every call":     {history{100, when(every(1), shell)}, ""},
		"a shell in the first call": {history{100, when(at(0), shell)}, "0 shell"},
		"a shell now and then":      {history{1000, when(every(200), shell)}, "199 shell,399 shell,599 shell,799 shell,999 shell"},
		"a new program in the usual shell": {
			history{100, both(when(every(1), shell), when(at(50), conduct.Act{Kind: conduct.Run, Subject: "/usr/bin/curl"}))}, "50 new-program",
		},

		"a credential":              {history{1000, when(every(100), peer, leak)}, ""},
		"a login at the start":      {history{1000, both(when(every(1), peer), when(at(0, 700), leak))}, ""},
		"a secret to a usual peer":  {history{1000, both(when(every(1), peer), when(at(700), leak))}, "700 secret-sent"},
		"a secret in the first one": {history{1000, when(at(0), peer, leak)}, "0 secret-sent"},
		"a secret to the caller":    {history{100, when(at(9), conduct.Act{Kind: conduct.Leak, Subject: "$KEY", Detail: conduct.Caller})}, "9 secret-sent"},

		"compiling in every call": {history{100, when(every(1), write, run)}, ""},
		"planted":                 {history{100, both(scratch, both(when(at(20), write), when(at(60), run)))}, "60 new-program,20 planted,60 planted"},
		"planted, moved and loaded": {history{100, both(scratch, both(when(at(20), write), both(
			when(at(40), conduct.Act{Kind: conduct.Rename, Subject: "/tmp/b.py", Detail: "/tmp/a"}), when(at(60), conduct.Act{Kind: conduct.Load, Subject: "/tmp/b.py"}))))},
			"20 planted,60 planted,40 planted"},
		"planted behind a link": {history{100, both(scratch, both(
			when(at(10), conduct.Act{Kind: conduct.Link, Subject: "/tmp/b.so", Detail: "/tmp/a"}), both(when(at(20), write), when(at(60), conduct.Act{Kind: conduct.Load, Subject: "/tmp/b.so"}))))},
			"20 planted,60 planted"},
		"overwritten first": {history{100, both(scratch, both(when(at(20, 30), write), when(at(60), run)))}, "60 new-program,30 planted,60 planted"},

		"files named by chance": {history{100, func(i int) []conduct.Act {
			return []conduct.Act{{Kind: conduct.Write, Subject: fmt.Sprintf("/data/user%d/x", i)}, {Kind: conduct.Read, Subject: fmt.Sprintf("/proc/%d/stat", i)}}
		}}, ""},
		"the system's files": {history{100, when(at(50), conduct.Act{Kind: conduct.Read, Subject: "/etc/passwd"}, conduct.Act{Kind: conduct.Read, Subject: "/etc/hosts"})}, "50 unusual"},
		"much is sent": {history{200, func(i int) []conduct.Act {
			return []conduct.Act{{Kind: conduct.Peer, Subject: peer.Subject, Out: map[bool]int64{false: 1000, true: 1 << 20}[i == 150]}}
		}}, "150 unusual"},
	} {
		if got := strings.Join(c.judged(t), ","); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestUsersRules(t *testing.T) {
	h := history{30, both(when(every(1), conduct.Act{Kind: conduct.Read, Subject: "/srv/a"}), when(at(0, 25), conduct.Act{Kind: conduct.Read, Subject: "/srv/b", In: 7}))}
	for expression, want := range map[string]string{
		`act.kind == "read" && act.received == 7`:                          "0 own,25 own",
		`call.path == "/3"`:                                                "3 own",
		`call.reads.exists(f, f.endsWith("b")) && call.path != "/0"`:       "25 own",
		`call.started > timestamp(1000000028) && act.usual && call.isCall`: "29 own",
		`int(call.path) > 0`:                                               "rule own fails on call",
		`[1,2,3,4,5,6,7,8].all(a, ` + strings.Repeat(`[1,2,3,4,5,6,7,8].all(b, `, 7) + `call.status == 0` + strings.Repeat(")", 8): "takes too long",
	} {
		if got := strings.Join(h.judged(t, Rule{ID: "own", Level: Note, When: expression}), ","); got != want && (!strings.Contains(got, want) || !strings.HasPrefix(got, "rule")) {
			t.Errorf("%s: got %q, want %q", expression, got, want)
		}
	}
}

const sample = `- id: writes-code
  level: Error
  message: Code is written
  when: >
    act.kind == "write"
    && act.subject.endsWith(".py")
`

func TestParse(t *testing.T) {
	var utf16 strings.Builder
	for _, r := range "\ufeff" + sample {
		utf16.Write([]byte{byte(r), byte(r >> 8)})
	}
	for _, text := range []string{
		sample, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), utf16.String(), "rules:\n" + sample, "---\n# none\n---\n" + sample,
		"  " + sample[2:],
	} {
		if got, err := Parse([]byte(text)); err != nil || len(got) != 1 || got[0].Level != Error || got[0].Message != "Code is written" {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                                          "it has no rule",
		"just text":                                 "line 1: a rule is an item",
		sample + sample:                             "line 7: there is a rule writes-code already",
		"- id: shell\n  when: true":                 "there is a rule shell already",
		"- id: a\n  wehn: true":                     `no key "wehn"`,
		"- when: true":                              "needs an id",
		"- id: a":                                   "needs a `when`",
		"- {id: a, when: true, level: high}":        "choose error, warning or note",
		"- {id: a, when: act.path == 1}":            "the variables are act.count",
		"- {id: a, when: call.status}":              "true or false",
		"- {id: a, when: call.status == 'ok'}":      "no matching overload",
		"- {id: a, when: act.kind == 'exec'}":       "the kinds are run load",
		"- id: a\n  when: !act.usual && true":       "quotation marks",
		"- id: a\n  when: !(act.usual) || true":     "quotation marks",
		"- id: a\n  when: ! act.usual":              "quotation marks",
		"- id: a\n  when: a ? b : c":                "quote a `when`",
		"- id: a\n  when: [a, b]":                   "one text",
		"- id: a\n  when: act.subject.matches('(')": "matches",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, text []byte) {
		if rules, err := Parse(text); err == nil {
			if _, err := Compile(rules); err != nil {
				t.Errorf("what was read does not compile: %v", err)
			}
		}
	})
}

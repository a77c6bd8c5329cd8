//go:build linux && amd64

package e2elatency

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// A crossing is a line of `trace --format jsonl`.
type crossing struct {
	Lane, Event, Name, Language, File string
	Line, Depth                       int
	Instructions                      uint64
	EstimatedNs                       int64
	Assumed                           bool
}

func (c crossing) mark() string { return map[string]string{"enter": ">", "exit": "<"}[c.Event] }

// crossings also checks that calls nest, and that time does not go back.
func (s site) crossings(ref string) []crossing {
	all := ask[crossing](s, "trace", ref, "--format", "calls")
	stacks := map[string][]string{}
	for i, c := range all {
		key := fmt.Sprint(c.Lane, c.Language == "python" || c.Language == "javascript")
		stack := stacks[key]
		if c.Event == "enter" && c.Depth == len(stack) {
			stacks[key] = append(stack, c.Name)
		} else if c.Event == "exit" && c.Depth == len(stack)-1 && stack[c.Depth] == c.Name {
			stacks[key] = stack[:c.Depth]
		} else {
			s.t.Fatalf("%+v does not fit into %q", c, stack)
		}
		if i > 0 && (c.Instructions < all[i-1].Instructions || c.EstimatedNs < all[i-1].EstimatedNs) {
			s.t.Fatalf("%+v follows %+v", c, all[i-1])
		}
	}
	return all
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func wantSame(t *testing.T, got, want []string, least int) {
	t.Helper()
	if len(want) < least {
		t.Fatalf("the witness has only %d lines", len(want))
	}
	for i := range max(len(got), len(want)) {
		if i == len(got) || i == len(want) || got[i] != want[i] {
			around := func(all []string) string { return strings.Join(all[max(i-5, 0):min(i+5, len(all))], "\n") }
			t.Fatalf("line %d of %d differs. The trace has\n%s\nand the witness\n%s", i+1, len(want), around(got), around(want))
		}
	}
	t.Logf("%d entries and exits are the same", len(want))
}

func TestTraceEqualsInstrumentedLog(t *testing.T) {
	t.Parallel()
	for _, with := range []e2etest.Toolchain{e2etest.Glibc, e2etest.GlibcStripped, e2etest.Musl, e2etest.MuslStripped} {
		for _, level := range []string{"-O0", "-O2"} {
			t.Run(with.Name+level, func(t *testing.T) {
				t.Parallel()
				onlyIfLong(t, level == "-O0" && with.Name != e2etest.Glibc.Name)
				s, program := newSite(t), e2etest.C(t, with, "testdata/instrumented.c", level, "-finstrument-functions", "-pthread")
				ref, log := s.record(program)
				var got, want []string
				names := map[string]string{}
				for _, line := range lines(log) {
					fields := strings.Fields(line)
					want = append(want, fields[0]+fields[1])
					names[fields[1]], names[path.Base(program)+"+"+fields[2]] = fields[1], fields[1]
				}
				for _, c := range s.crossings(ref) {
					if name := names[c.Name]; name != "" {
						got = append(got, c.mark()+name)
					}
				}
				wantSame(t, got, want, 300)
			})
		}
	}
}

func TestTraceMatchesSetprofile(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"python3", "python3.12", "python3.13"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s, python := newSite(t), e2etest.Python
			if version != "python3" {
				python = longTool(t, version, "python3")
			}
			argv := []string{e2etest.Need(t, python), "-B", fixture(t, "profiled.py")}
			want := lines(e2etest.Cmd(append(argv, "profile")...).Run(t).Stdout)
			ref, _ := s.record(argv...)
			var got []string
			for _, c := range ask[crossing](s, "trace", ref, "--format", "calls", "--scripts") {
				got = append(got, fmt.Sprint(c.mark(), " ", c.Name, " ", c.File, " ", c.Line))
			}
			first, last := slices.Index(got, want[0]), slices.Index(got, want[len(want)-1])
			if first < 0 || last < first {
				t.Fatalf("the trace lacks %q or its exit", want[0])
			}
			wantSame(t, got[first:last+1], want, 2500)
		})
	}
}

func TestTraceEqualsJavaScriptLog(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"node", "node18", "node22"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s, node := newSite(t), "node"
			if version != "node" {
				node = longTool(t, version, "node")
			}
			argv := []string{e2etest.Need(t, node), "--expose-gc", "--no-turbo-inlining", "--no-concurrent-recompilation"}
			if version == "node22" {
				argv = append(argv, "--no-maglev-inlining")
			}
			server := s.serve("logged", append(argv, template(t, "node", fixture(t, "logged"))[1:]...)...)
			log := server.call("logged", "/", "")
			server.stop()
			var got []string
			for _, c := range ask[crossing](s, "trace", "logged", "--format", "calls", "--scripts") {
				if path.Base(c.File) == "handler.js" && c.Name != "module.exports" {
					got = append(got, c.mark()+" "+c.Name+" "+strconv.Itoa(c.Line))
				}
			}
			wantSame(t, got, lines(log), 40_000)
		})
	}
}

func TestTraceEqualsGoLog(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"whole": nil, "stripped": {"-ldflags=-s -w"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onlyIfLong(t, name == "whole")
			s := newSite(t)
			ref, log := s.record(e2etest.Go(t, "./testdata/gocalls", append(flags, "-gcflags=-l")...))
			var got []string
			for _, c := range s.crossings(ref) {
				if slices.Contains([]string{"main.deep", "main.fail", "main.rescue"}, c.Name) {
					got = append(got, c.mark()+" "+c.Name)
				}
			}
			wantSame(t, got, lines(log), 2000)
		})
	}
}

//go:build linux && amd64

package debug

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

func openTimeline(t *testing.T, argv ...string) (*timeline.Timeline, e2etest.Result) {
	dir, recorded := e2etest.Cmd(argv...).Record(t)
	r, err := recording.Open(dir)
	must(t, err)
	scene, err := player.OpenScene(r, recording.RootLog, 1, 0, player.Options{})
	must(t, err)
	t.Cleanup(func() { scene.Close(); _ = r.Close() })
	line, err := timeline.New(scene, func(text string) { t.Error(text) })
	must(t, err)
	return line, recorded
}

type moment struct {
	at        timeline.Position
	registers executor.Registers
}

// singleStep returns every position, as the processor's trap flag finds them.
func singleStep(t *testing.T, line *timeline.Timeline) (moments []moment) {
	g, err := line.Opening.Copy()
	must(t, err)
	defer g.Close()
	for i, e := range line.Events {
		if !e.Kind.Arrives() {
			must(t, g.Play(i))
			continue
		}
		must(t, g.Ready())
		must(t, g.Select(e.Thread))
		m := moment{at: timeline.Position{Event: i}}
		m.registers, err = g.FetchRegisters()
		must(t, err)
		moments = append(moments, m)
		for {
			if m.registers[recording.RIP] != line.Layout().Gate {
				g.LimitSteps(1)
			}
			stop, err := g.Enter(time.Minute)
			must(t, err)
			isTrap := e.Kind == recording.Fault && stop.Registers[recording.RIP] == e.Address && e.Number == 5
			if isTrap {
				stop.Arrival = uint64(e.Number)
			}
			if stop.Arrival != executor.ArrivalStep {
				must(t, g.Conclude(i, stop.Arrival, &stop.Registers))
				break
			} else if stop.Registers[recording.RIP] != m.registers[recording.RIP] { // or a string instruction repeats
				m = moment{m.at.Next(), stop.Registers}
				moments = append(moments, m)
			}
		}
	}
	return moments
}

func TestPositionsAreThoseOfSingleStepping(t *testing.T) {
	t.Parallel()
	for _, with := range []e2etest.Toolchain{e2etest.Glibc, e2etest.GlibcStatic, e2etest.Musl} {
		t.Run(with.Name, func(t *testing.T) {
			t.Parallel()
			line, _ := openTimeline(t, e2etest.C(t, with, "testdata/awkward.c"))
			moments := singleStep(t, line)

			var want, got []uint64
			for i, m := range moments {
				if i+1 < len(moments) && moments[i+1].at.Event == m.at.Event {
					want = append(want, m.registers[recording.RIP])
				} else if arrival, err := line.Arrival(m.at.Event); arrival != m.at || err != nil {
					t.Fatalf("the translator arrives at %v (%v), and single steps at %v", arrival, err, m.at)
				}
			}
			ignore := func(uint64, translate.Access) {}
			count, err := line.Count(translate.Hooks{Read: ignore, Write: ignore, Block: func(_ uint64, b translate.Block) {
				for pc := range b.Instructions() {
					got = append(got, pc)
				}
			}})
			must(t, err)
			for _, e := range line.Events {
				if e.Kind == recording.Call || e.Kind == recording.Enter || e.Kind == recording.Instruction {
					count--
				}
			}
			if !slices.Equal(got, want) || count != uint64(len(want)) || len(want) < 5000 {
				t.Errorf("the blocks hold %d instructions and the count is %d, against %d single steps", len(got), count, len(want))
			}

			// The program's own code comes last.
			c, err := line.CursorAt(line.Start())
			must(t, err)
			random := rand.New(rand.NewPCG(7, 7))
			for round := range 200 {
				m := moments[len(moments)-1-random.IntN([]int{len(moments), 4000}[round%2])]
				must(t, c.Seek(m.at))
				if registers, err := c.Registers(c.Thread()); registers != m.registers || err != nil {
					t.Fatalf("at %v the registers are\n%x (%v), not\n%x", m.at, registers, err, m.registers)
				}
			}
		})
	}
}

func TestHooksSeeEveryChangeToMemory(t *testing.T) {
	t.Parallel()
	line, recorded := openTimeline(t, e2etest.C(t, e2etest.GlibcStatic, "testdata/awkward.c"))
	c, err := line.CursorAt(line.Start())
	must(t, err)
	table, err := strconv.ParseUint(strings.Fields(recorded.Stdout)[0], 0, 64)
	must(t, err)
	var copies []translate.Access
	for c.At() != line.End() {
		at := c.At()
		old, err := c.Copy()
		must(t, err)
		arrival, err := line.Arrival(at.Event)
		must(t, err)
		written := map[uint64]bool{}
		must(t, c.Run(arrival, translate.Hooks{Write: func(_ uint64, a translate.Access) {
			if a.Size == 64 && a.Addr-table < 8*64 {
				copies = append(copies, translate.Access{Addr: a.Addr - table, Size: a.Size})
			}
			for i := range a.Size {
				written[a.Addr+i] = true
			}
		}}))
		for _, m := range c.Guest().Mappings(0, 1<<47) {
			start := max(m.Start, m.End-64<<10) // of a stack, the part that is used
			if m.Allows(2) {
				was, is := old.Memory().Bytes(start, int(m.End-start)), c.Memory().Bytes(start, int(m.End-start))
				for i := range was {
					if was[i] != is[i] && !written[start+uint64(i)] {
						t.Fatalf("%#x changes before event %d, and no write was seen", start+uint64(i), at.Event)
					}
				}
			}
		}
		old.Close()
		must(t, c.Seek(line.After(at.Event)))
	}
	if want := []translate.Access{{Addr: 8 * 32, Size: 64}, {Addr: 8 * 48, Size: 64}}; len(copies) < 2 || !slices.Equal(copies[len(copies)-2:], want) {
		t.Errorf("the string instructions wrote %v, want %v", copies, want)
	}
}

func TestJumpedStretchesAreRunAndVerified(t *testing.T) {
	t.Parallel()
	line, recorded := openTimeline(t, e2etest.C(t, e2etest.Glibc, "testdata/busy.c"))
	laps, err := strconv.ParseUint(strings.TrimSpace(recorded.Stdout), 10, 64)
	must(t, err)
	jump := slices.IndexFunc(line.Events, func(e recording.Event) bool { return e.Kind == recording.Preempt })
	if jump < 0 {
		t.Fatal("the recording has no jump")
	}
	count, err := line.Count(translate.Hooks{})
	const perLap, around = 3, 1 << 20
	if err != nil || count < perLap*laps || count > perLap*laps+around {
		t.Errorf("%d laps count as %d instructions: %v", laps, count, err)
	}
}

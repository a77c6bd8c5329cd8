package show

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
)

const sysRead, sysWrite, sysReadv, sysWritev = 0, 1, 19, 20

func saw(addr uint64, text string) recording.Effect {
	return recording.Effect{Op: recording.Saw, Addr: addr, Data: []byte(text)}
}

func wrote(addr uint64, text string) recording.Effect {
	return recording.Effect{Op: recording.Write, Addr: addr, Data: []byte(text)}
}

func TestNarrator(t *testing.T) {
	type effects = []recording.Effect
	var n Narrator
	for i, c := range []struct {
		event recording.Event
		want  string
	}{
		{recording.Event{Kind: recording.Start, Number: 7, Text: "/bin/\x1b[2J"}, `+++ process 7 runs /bin/\x1b[2J +++`},
		{recording.Event{Kind: recording.ThreadStart}, ""},
		{
			recording.Event{Kind: recording.Enter, Thread: 1, Time: time.Second, Number: sysRead, Args: []uint64{3, 0x1000, 9}},
			"read(3, 0x1000, 9 <unfinished ...>",
		},
		{
			recording.Event{
				Kind: recording.Call, Thread: 2, Number: sysWrite, Args: []uint64{1, 0x1000, 4}, Result: 4,
				Duration: time.Millisecond, Effects: effects{saw(0x1000, "ab"), saw(0x1000, "c\n")},
			},
			`write(1, "abc\n", 4) = 4 <0.001000>`,
		},
		{recording.Event{Kind: recording.Changes, Thread: 1, Effects: effects{wrote(0x1000, "late")}}, ""},
		{
			recording.Event{Kind: recording.Return, Thread: 1, Time: 4 * time.Second, Wait: time.Second, Result: 4},
			`<... read resumed> 3, "late", 9) = 4 <2.000000>`,
		},
		{recording.Event{Kind: recording.Enter, Number: sysRead, Args: []uint64{3, 0x1000, 9}}, "read(3, 0x1000, 9 <unfinished ...>"},
		{recording.Event{Kind: recording.Gap, Text: "why"}, "--- gap: why ---"},
		{recording.Event{Kind: recording.Return, Result: 5}, "<... a call from before the keyframe resumed> = 5"},
		{recording.Event{Kind: recording.Child}, "--- a process begins that is not recorded ---"},
		{recording.Event{Kind: recording.End, Number: recording.Killed}, "+++ killed, or ended unseen +++"},
		{recording.Event{Kind: recording.End, Number: recording.Detached}, "+++ outlived the recording +++"},
	} {
		if got := n.Tell(&c.event); got.Text != c.want || got.Event != uint64(i+1) {
			t.Errorf("event %d is told as %d: %s\nwant %s", i+1, got.Event, got.Text, c.want)
		}
	}
}

func TestSecretsAndReferences(t *testing.T) {
	n := Narrator{Masker: mask.New()}
	const request = "Cookie: sid=swordfish\r\n"
	object := recording.Source{Kind: recording.Object, Name: "s3://b/k?versionId=v&etag=e"}
	for _, c := range []struct {
		number  uint32
		size    uint64
		effects []recording.Effect
		want    string
	}{
		{sysRead, 23, []recording.Effect{wrote(16, request), {Op: recording.Received, Addr: 16}}, `"Cookie: *************\r\n"`},
		{sysWrite, 99, []recording.Effect{saw(16, "hello, swordf")}, `"hello, ******"...`},
		{sysRead, 9, []recording.Effect{{Op: recording.Copy, Addr: 16, Size: 9, Offset: 7, Source: object}}, "> [s3://b/k?versionId=v from byte 7]"},
		{sysWrite, 1, []recording.Effect{{Op: recording.Keep}}, "> [kept for reading back]"},
	} {
		e := recording.Event{Kind: recording.Call, Number: c.number, Args: []uint64{3, 16, c.size}, Result: int64(c.size), Effects: c.effects}
		if got := n.Tell(&e).Text; !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s in it", got, c.want)
		}
	}
}

func TestUnfinishedCallsAreBounded(t *testing.T) {
	var n Narrator
	e := recording.Event{Kind: recording.Enter, Number: sysWrite, Args: []uint64{1, 0, 1}}
	for i := range uint64(maxNotes) {
		e.Effects = append(e.Effects, saw(i, strings.Repeat("x", maxNoteSize)))
	}
	const each = maxNotes * maxNoteSize
	for e.Thread = range uint32(2 * maxHeld / each) {
		if n.Tell(&e); len(n.calls) > maxHeld/each+1 {
			t.Fatalf("%d calls of %d bytes are held", len(n.calls), each)
		}
	}
}

func TestFinishedCallsDoNotCrowdOutOthers(t *testing.T) {
	var n Narrator
	n.Tell(&recording.Event{Kind: recording.Enter, Thread: 1, Number: sysRead})
	large := []recording.Effect{saw(1, strings.Repeat("x", maxNoteSize))}
	for range maxHeld / maxNoteSize {
		n.Tell(&recording.Event{Kind: recording.Enter, Number: sysWrite, Effects: large})
		n.Tell(&recording.Event{Kind: recording.Return})
	}
	if got := n.Tell(&recording.Event{Kind: recording.Return, Thread: 1}); got.Call != "read" {
		t.Errorf("got %s", got.Text)
	}
}

// Each byte of kinds makes an event; its high bits are the thread.
func FuzzNarrator(f *testing.F) {
	call, enter, leave := byte(recording.Call), byte(recording.Enter), byte(recording.Return)
	for number := range uint32(335) {
		f.Add([]byte{call, enter, leave}, number, uint64(8), uint64(16), uint64(24), int64(2), []byte("\x02\x00\x1b[2J and some more bytes"))
	}
	f.Add([]byte{1, 2, 3, 4, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17}, uint32(sysReadv), uint64(1), uint64(1), uint64(1), int64(-1), []byte("\n"))
	f.Add([]byte{enter, enter | 0x20, 13, leave}, uint32(sysWritev), uint64(1), uint64(1), uint64(1), int64(1<<62), []byte("\xff"))
	f.Fuzz(func(t *testing.T, kinds []byte, number uint32, a, b, c uint64, result int64, data []byte) {
		effects := []recording.Effect{{Op: recording.Remark, Data: data}}
		for _, addr := range []uint64{a, b, c} {
			effects = append(effects, saw(addr, string(data)), wrote(addr, string(data)))
		}
		var n Narrator
		for _, kind := range kinds {
			line := n.Tell(&recording.Event{
				Kind: recording.Kind(kind & 0x1f), Thread: uint32(kind >> 5), Number: number, Address: a,
				Args: []uint64{a, b, c, c, b, a}, Result: result, Wait: time.Duration(a >> 1), Text: string(data), Effects: effects,
			})
			text := line.String()
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Fatalf("%q is not printable", text)
			}
			if line.Duration < 0 {
				t.Fatalf("%q took %v", text, line.Duration)
			}
		}
	})
}

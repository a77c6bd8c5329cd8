package recording

import (
	"bytes"
	"encoding/hex"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// detach copies an event out of its reader's memory, with nil for whatever is empty.
func detach(e *Event) Event {
	c := *e
	c.Args, c.Effects = append([]uint64(nil), e.Args...), append([]Effect(nil), e.Effects...)
	for i := range c.Effects {
		c.Effects[i].Data = append([]byte(nil), c.Effects[i].Data...)
	}
	return c
}

func sameEvents(a, b []Event) bool {
	return slices.EqualFunc(a, b, func(a, b Event) bool { return reflect.DeepEqual(detach(&a), detach(&b)) })
}

func encodeEvents(events []Event) []byte {
	var c encoder
	for i := range events {
		c.event(&events[i])
	}
	return c.finish(nil)
}

func decodeEvents(payload []byte) (events []Event, err error) {
	var e Event
	for d := newDecoder(payload); d.more(); {
		if err := d.event(&e); err != nil {
			return events, err
		}
		events = append(events, detach(&e))
	}
	return events, nil
}

// drawIf gives the zero value for a field that is not stored.
func drawIf[T any](t *rapid.T, stored bool, g *rapid.Generator[T]) (value T) {
	if stored {
		value = g.Draw(t, "field")
	}
	return value
}

func anyEffect(args []uint64) *rapid.Generator[Effect] {
	number := rapid.Uint64()
	blob := func(size int) *rapid.Generator[[]byte] { return rapid.SliceOfN(rapid.Byte(), size, size) }
	return rapid.Custom(func(t *rapid.T) Effect {
		op := Op(rapid.IntRange(1, len(operands)-1).Draw(t, "op"))
		has := func(o operandSet) bool { return operands[op]&o != 0 }
		f := Effect{
			Op:     op,
			Addr:   drawIf(t, has(hasAddr), rapid.OneOf(number, rapid.SampledFrom(append([]uint64{0}, args...)))),
			Size:   drawIf(t, has(hasSize), number),
			Offset: drawIf(t, has(hasOffset), number),
			Value:  drawIf(t, has(hasValue), number),
			Source: Source{Kind: SourceKind(drawIf(t, has(hasSource), rapid.ByteMax(byte(Object))))},
			Data:   drawIf(t, has(hasData), rapid.SliceOf(rapid.Byte())),
		}
		f.Source.Name = string(drawIf(t, f.Source.Kind != Zeros && f.Source.Kind != Pages, blob(32)))
		switch op {
		case Sent:
			f.Value = uint64(uint32(f.Value))
		case Keep:
			f.Source.Kind = Shared
		case Texts:
			f.Source = Source{File, string(blob(32).Draw(t, "archive"))}
		case SetRegisters:
			f.Value %= 1 << NumRegisters
			f.Data = blob(8*bits.OnesCount64(f.Value)).Draw(t, "registers")
		case Print, PrintData:
			f.Value = StreamStdout + f.Value%StreamRequestHead
		}
		return f
	})
}

var anyEvent = rapid.Custom(func(t *rapid.T) Event {
	kind := Kind(rapid.IntRange(1, len(kinds)-1).Draw(t, "kind"))
	has := func(f fieldSet) bool { return kind.fields()&f != 0 }
	span := rapid.Map(rapid.Int64Min(0), func(n int64) time.Duration { return time.Duration(n).Truncate(tick) })
	e := Event{
		Kind:     kind,
		Thread:   rapid.OneOf(rapid.Uint32Max(1), rapid.Uint32()).Draw(t, "thread"),
		Time:     span.Draw(t, "time"),
		Order:    rapid.Uint64().Draw(t, "order"),
		Digest:   drawIf(t, has(hasDigest), rapid.Uint32()),
		Number:   drawIf(t, has(hasNumber), rapid.Uint32()),
		Address:  drawIf(t, has(hasAddress), rapid.Uint64()),
		Args:     drawIf(t, has(hasArgs), rapid.SliceOfN(rapid.Uint64(), 0, maxArgs)),
		Result:   drawIf(t, has(hasResult), rapid.Int64()),
		Duration: drawIf(t, has(hasDuration), span),
		Wait:     drawIf(t, has(hasWait), span),
		Text:     drawIf(t, has(hasText), rapid.String()),
		Layout:   drawIf(t, has(hasLayout), rapid.Make[Layout]()),
	}
	e.Effects = rapid.SliceOfN(anyEffect(e.Args), 0, 6).Draw(t, "effects")
	return e
})

// anyLog draws events in order of time, the last of which is the only End.
var anyLog = rapid.Custom(func(t *rapid.T) []Event {
	events := rapid.SliceOf(anyEvent.Filter(func(e Event) bool { return e.Kind != End })).Draw(t, "events")
	events = append(events, Event{Kind: End, Time: time.Duration(math.MaxInt64).Truncate(tick)})
	slices.SortStableFunc(events, func(a, b Event) int { return int(a.Time - b.Time) })
	return events
})

func TestEventsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := anyLog.Draw(t, "log")
		if got, err := decodeEvents(encodeEvents(want)); err != nil || !sameEvents(got, want) {
			t.Fatalf("decoded %+v, %v", got, err)
		}
	})
}

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// This is the example in docs/format.md.
func TestDocumentedBytes(t *testing.T) {
	events := []Event{
		{
			Kind: Call, Thread: 7, Time: 1000 * tick, Digest: 0x11223344, Args: []uint64{3, 0x1000, 16}, Result: 2, Duration: 50 * tick,
			Effects: []Effect{{Op: Write, Addr: 0x1000, Data: []byte("hi")}},
		},
		{Kind: Gap, Thread: 7, Time: 1100 * tick, Text: "full"},
	}
	want := unhex(t, "04 04"+"e807 32 64"+"44332211"+"a5 07 00 03 06 8040 20 04 01 41 02 6869"+"0f 04 66756c6c")
	if got := encodeEvents(events); !bytes.Equal(got, want) {
		t.Errorf("encoded as %x, want %x", got, want)
	}
}

func TestClockReadingsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []Event
		for i := range rapid.IntRange(1, 20).Draw(t, "count") {
			seconds := rapid.OneOf(rapid.Uint64Max(1<<33+1), rapid.Uint64()).Draw(t, "seconds")
			want = append(want, Event{
				Kind: Call, Time: time.Duration(i*i) * tick, Number: callClockGettime,
				Args:    []uint64{rapid.Uint64().Draw(t, "clock"), 0x1000},
				Effects: []Effect{{Op: Write, Addr: 0x1000 + uint64(i%2), Data: words(seconds, rapid.Uint64Max(1e9).Draw(t, "nanos"))}},
			})
		}
		if got, err := decodeEvents(encodeEvents(want)); err != nil || !sameEvents(got, want) {
			t.Fatalf("decoded %+v, %v", got, err)
		}
	})
}

func TestMalformedEvents(t *testing.T) {
	const timed, digested = "01 00 00 ", "01 04 00 00000000 "
	for _, c := range []struct{ payload, want string }{
		{"05 00 00", "past the end"},
		{"02 00 0000 0d", "past the end"}, // a time is left over
		{timed + "00", "unknown event"},
		{timed + "1f", "unknown event"},
		{"0b 00 ffffffffffffffffffff01 0d", "malformed number"},
		{"08 00 ffffffffffffff7f 0d", "over its limit"}, // time
		{timed + "2d 8080808010", "over its limit"},     // thread
		{digested + "06 00 07", "over its limit"},       // arguments
		{timed + "8d 818001", "over its limit"},         // effects
		{timed + "0f 05 61", "past the end"},
		{timed + "8d 01 1f", "unknown effect"}, // a reading of no clock
		{timed + "8d 01 21 00", "missing argument"},
		{digested + "86 00 01 00 01 24 00", "missing argument"}, // on an effect with no address
		{timed + "8d 01 03 01 00", "cannot set registers"},
		{timed + "8d 01 03 808040 08 0000000000000000", "cannot set registers"},
		{timed + "8d 01 0c 06 00", "unknown output stream"},
		{timed + "8d 01 02 00 05 00 00 00", "unknown kind of source"},
		{timed + "8d 01 02 00 01 01 2e 00 00", "digest has 1 bytes"},
		{timed + "8d 01 10 00 00 00 00 00", "cannot be kept"},
	} {
		if _, err := decodeEvents(unhex(t, c.payload)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.payload, err, c.want)
		}
	}
}

func FuzzEvents(f *testing.F) {
	for _, events := range goldenLogs() {
		f.Add(encodeEvents(events))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		want, _ := decodeEvents(payload)
		if got, err := decodeEvents(encodeEvents(want)); err != nil || !sameEvents(got, want) {
			t.Fatalf("%+v comes back as %+v, %v", want, got, err)
		}
	})
}

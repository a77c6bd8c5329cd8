package testimony

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
)

func drawTime(t *rapid.T) time.Duration {
	return time.Duration(rapid.Int64Range(0, 1<<45).Draw(t, "time")) * time.Microsecond
}

func drawSighting(t *rapid.T) Sighting {
	word := rapid.Uint32()
	s := Sighting{
		Kind: Kind(rapid.IntRange(1, int(lastKind)).Draw(t, "kind")), Time: drawTime(t),
		Process: word.Draw(t, "process"), Thread: word.Draw(t, "thread"), Parent: word.Draw(t, "parent"),
	}
	if s.Kind == Calls {
		s.Tally = rapid.Make[Tally]().Draw(t, "tally")
	} else {
		s.Call, s.Value = word.Draw(t, "call"), rapid.Int64().Draw(t, "value")
		s.Subject, s.Detail = rapid.String().Draw(t, "subject"), string(rapid.SliceOf(rapid.Byte()).Draw(t, "detail"))
	}
	return s
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := &Testimony{
			From: drawTime(t), Until: drawTime(t), Absent: rapid.String().Draw(t, "absent"), Lost: rapid.Uint64().Draw(t, "lost"),
			Key: rapid.Uint32().Draw(t, "key"), Sightings: rapid.SliceOfN(rapid.Custom(drawSighting), 1, 20).Draw(t, "sightings"),
		}
		stored := want.Append(nil)
		if got, err := Decode(stored); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
		if _, err := Decode(stored[:len(stored)-1]); !errors.Is(err, recording.ErrCorrupt) {
			t.Fatalf("one that is cut short gives %v", err)
		}
	})
}

// These bytes are in docs/audit-format.md, and every release has to read them.
func TestStoredForm(t *testing.T) {
	const stored = "\x01\x00\xd0\x0f\x00\x06\x00" + "\x06\x14\x0e\x00\x02\x00\x0c\x12127.0.0.1\x00"
	want := &Testimony{Until: time.Millisecond, Key: 3, Sightings: []Sighting{
		{Kind: Connect, Time: 10 * time.Microsecond, Process: 7, Thread: 7, Parent: 1, Value: 6, Subject: "127.0.0.1"},
	}}
	if got, err := Decode([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Decode([]byte("\x02")); !errors.Is(err, recording.ErrNewerFormat) {
		t.Errorf("a later version gives %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add((&Testimony{Absent: "why", Sightings: []Sighting{{Kind: Open, Subject: "/tmp/a"}, {Kind: Calls, Tally: Tally{1, 2, 3}}}}).Append(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if got, err := Decode(stored); err == nil && len(got.Sightings) > len(stored) {
			t.Errorf("%d bytes give %d sightings", len(stored), len(got.Sightings))
		}
	})
}

func TestMissingFindsTheCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		code := rapid.Custom(func(t *rapid.T) Code {
			return CodeOf(rapid.Uint32Range(0, 450).Draw(t, "number"), rapid.Int64Range(0, 3).Draw(t, "result"))
		})
		key, all := rapid.Uint32Min(1<<20).Draw(t, "key")&^7|3, rapid.SliceOfN(code, 1, 50).Draw(t, "calls")
		hidden := rapid.IntRange(0, len(all)-1).Draw(t, "hidden")
		seen, logged := TallyOf(key, all), slices.Delete(slices.Clone(all), hidden, hidden+1)
		missing, index, ok := seen.Missing(key, logged)
		if !ok || missing != all[hidden] || TallyOf(key, slices.Insert(slices.Clone(logged), index, missing)) != seen {
			t.Fatalf("got %d at %d, %v", missing, index, ok)
		} else if _, _, ok := seen.Missing(key, all); ok {
			t.Fatal("a whole run lacks a call")
		}
	})
}

// A call that the stub comes to make for itself would look like a hidden one in every audit.
func TestTheStubsOwnCallsDoNotCount(t *testing.T) {
	// Those of the link are told apart in the kernel, and the others are made only where no call is intercepted.
	excused := map[string]string{
		"connect": "link.c", "sendmsg": "link.c", "recvmsg": "link.c", "write": "copier.c launcher.c", "pwrite64": "boot.c",
	}
	numbers := map[string]uint32{}
	for number := range uint32(Numbers) {
		numbers[syscalls.Name(number)] = number
	}
	for name := range strings.FieldsSeq(stubsOwn + " " + emulated + " " + privileged) {
		if _, ok := numbers[name]; !ok {
			t.Errorf("there is no call %s", name)
		}
	}
	sources, _ := filepath.Glob("../../recorder/internal/stub/c/*.c")
	found := 0
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`\b(?:sys\(|borrow_descriptor\(SYS_)(\w+)`).FindAllSubmatch(text, -1) {
			name := string(match[1])
			if found++; Counts(numbers[name]) && !strings.Contains(excused[name], filepath.Base(source)) {
				t.Errorf("%s calls %s, which a tally counts; that takes a new version of the format", source, name)
			}
		}
	}
	if found < 100 {
		t.Errorf("only %d calls are found in the stub", found)
	}
}

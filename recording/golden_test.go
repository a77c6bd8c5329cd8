package recording

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/frames"
)

// The golden recording stands for all that were ever stored in format 1, so it is never written
// again: a later format gets a folder of its own. Package replay runs it.
const goldenDir = "testdata/format1"

var writeGolden = flag.String("write-golden", "", "write the golden recording into this new `folder`")

const (
	goldenCode     = 0x400000
	goldenData     = 0x500000
	goldenScratch  = 0x700000
	goldenKeyframe = 3
)

var (
	goldenManifest = Manifest{
		Architecture: "amd64", CPUFeatures: []string{"sse3"}, Name: "golden", Command: []string{"/golden"},
		Started: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC),
	}
	goldenLayout  = Layout{Gate: 0x401000, ProbeGate: 0x401010, Reserved: 1 << 44, ReservedSize: 128 << 20}
	goldenProgram = append([]byte{
		0x48, 0x01, 0x03, //  0: add %rax, (%rbx)
		0x0f, 0x05, //  3: syscall
		0x0f, 0x0b, //  5: ud2
		0x48, 0x8d, 0x0d, 5, 0, 0, 0, //  7: lea 19, %rcx
		0xe9, 0xed, 0x0f, 0, 0, // 14: jmp gate
		0x48, 0x8d, 0x0d, 5, 0, 0, 0, // 19: lea 31, %rcx
		0xe9, 0xf1, 0x0f, 0, 0, // 26: jmp probe gate
		0xf4, // 31: hlt
		'f', 'i', 'l', 'e', '\n',
	}, make([]byte, 200)...) // so that it is worth compressing
	goldenDigest = sha256.Sum256(goldenProgram)
	goldenFile   = Source{Kind: File, Name: string(goldenDigest[:])}
	goldenPage   = [PageSize]byte{'c', 'o', 'u', 'n', 't', ' ', '0', '\n'}
)

func crc(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

func words(values ...uint64) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// goldenLogs has every effect, and every event but a gap. The guest adds to the digit in its page,
// and prints that. The keys are paths in the recording.
func goldenLogs() map[string][]Event {
	const rax, rcx, rdx, rbx, rsi, rdi, r11 = 0, 1, 2, 3, 6, 7, 11
	initial := [NumRegisters]uint64{rax: 1, rdx: 8, rbx: goldenData + 6, rsi: goldenData, rdi: 1, RIP: goldenCode, RFLAGS: 0x202}
	digest := func(resumesAt, stopsAt uint64) uint32 {
		r := initial
		r[rcx], r[r11], r[RIP] = goldenCode+resumesAt, 0x202, goldenCode+stopsAt
		return crc(words(r[:RIP+1]...))
	}
	vectors := append(words(0b11, 0x37f, 0, 0, 0x1f80), make([]byte, 384)...)
	restart := []Effect{
		{Op: SetRegisters, Value: 1<<NumRegisters - 1, Data: words(initial[:]...)},
		{Op: SetVectors, Data: vectors},
	}
	start := Event{Kind: Start, Number: 100, Text: "/golden", Layout: goldenLayout, Effects: []Effect{
		{Op: Map, Addr: goldenCode, Size: PageSize, Value: 5, Source: goldenFile, Data: []byte("/golden")},
		{Op: Map, Addr: goldenData, Size: PageSize, Value: 3},
		{Op: Copy, Addr: goldenData, Size: PageSize, Source: Source{Kind: Pages}},
	}}
	args := []uint64{1, goldenData, 8}
	write := func(order uint64, text string) Event {
		return Event{Kind: Call, Order: order, Digest: digest(5, 5), Number: 1, Args: args, Result: 8, Duration: 3 * tick, Effects: []Effect{
			{Op: Saw, Addr: goldenData, Data: []byte(text)},
			{Op: Sent, Addr: goldenData, Size: 8, Offset: 1, Value: uint64(crc([]byte(text)))},
			{Op: Print, Addr: goldenData, Size: 8, Value: 1},
		}}
	}
	setDigit := Effect{Op: Write, Addr: goldenData + 6, Data: []byte("6")}
	stamp := func(thread uint32, first time.Duration, events ...Event) []Event {
		for i := range events {
			events[i].Thread, events[i].Time = thread, (first+time.Duration(i))*time.Millisecond
		}
		return events
	}
	return map[string][]Event{
		"logs/1": stamp(100, 0,
			start,
			Event{Kind: ThreadStart, Effects: restart},
			write(1, "count 1\n"),
			Event{Kind: Changes, Effects: []Effect{{Op: SetRegisters, Value: 1 << rax, Data: words(1)}}},
			Event{Kind: Instruction, Digest: digest(5, 5), Address: goldenCode + 5, Text: "rdtsc", Effects: []Effect{
				{Op: SetRegisters, Value: 1 << RIP, Data: words(goldenCode + 7)},
			}},
			Event{Kind: Enter, Digest: digest(19, 19), Number: 1, Args: args},
			Event{Kind: Child, Order: 2, Number: 2},
			Event{Kind: Return, Result: 1, Wait: 2 * tick},
			Event{Kind: Probe, Digest: digest(31, 31), Address: goldenCode + 19},
			Event{Kind: Fault, Digest: digest(31, 31), Number: 11, Address: goldenCode + 31},
			Event{Kind: Signal, Number: 11, Effects: restart},
			Event{Kind: Preempt, Address: goldenCode, Effects: []Effect{setDigit}},
			Event{Kind: Keyframe, Number: goldenKeyframe},
			write(4, "count 7\n"),
			Event{Kind: Changes, Order: 5, Effects: []Effect{
				{Op: Map, Addr: goldenScratch, Size: PageSize, Value: 3, Source: Source{Kind: Shared, Name: "a"}},
				{Op: Map, Addr: goldenScratch + PageSize, Size: PageSize, Value: 1, Source: Source{Kind: Shared, Name: "a"}},
				{Op: Copy, Addr: goldenScratch, Size: 5, Offset: 32, Source: goldenFile},
				{Op: Unmap, Addr: goldenScratch, Size: PageSize},
				{Op: Remap, Addr: goldenScratch + PageSize, Size: PageSize, Offset: goldenScratch, Value: PageSize},
				{Op: Print, Addr: goldenScratch, Size: 5, Value: 2},
				{Op: Release, Source: Source{Kind: Shared, Name: "a"}},
				{Op: Map, Addr: goldenScratch, Size: PageSize, Value: 1, Source: Source{Kind: Shared, Name: "a"}},
				{Op: Sent, Addr: goldenScratch, Size: 8, Value: uint64(crc(words(0)))},
				{Op: Keep, Addr: goldenData, Size: 8, Offset: 3, Source: Source{Kind: Shared, Name: "b"}},
				{Op: Copy, Addr: goldenData + 8, Size: 12, Source: Source{Kind: Shared, Name: "b"}},
				{Op: Received, Addr: goldenData + 8, Size: 12, Offset: 4},
				{Op: Sent, Addr: goldenData + 8, Size: 12, Value: uint64(crc([]byte("\x00\x00\x00count 7\n\x00")))},
				{Op: Release, Source: Source{Kind: Shared, Name: "b"}},
				{Op: Copy, Addr: goldenData + 8, Size: 8, Offset: 3, Source: Source{Kind: Shared, Name: "b"}},
				{Op: Sent, Addr: goldenData + 8, Size: 8, Value: uint64(crc(words(0)))},
				{Op: Protect, Addr: goldenData, Size: PageSize, Value: 1},
				{Op: Discard, Addr: goldenData, Size: PageSize},
				{Op: Sent, Addr: goldenData, Size: 8, Value: uint64(crc(words(0)))},
				{Op: PrintData, Value: 2, Data: []byte("data\n")},
				{Op: Remark, Data: []byte("a remark")},
			}},
			Event{Kind: ThreadEnd},
			Event{Kind: End, Number: Exited, Result: 7},
		),
		"logs/2": stamp(101, 7,
			Event{Kind: Forked, Number: 101},
			Event{Kind: ThreadStart, Effects: restart},
			write(3, "count 2\n"),
			Event{Kind: End, Number: Killed, Result: 9},
		),
		"keyframes/3": stamp(100, 9,
			start,
			Event{Kind: Changes, Effects: []Effect{setDigit}},
			Event{Kind: ThreadStart, Effects: restart},
			Event{Kind: End, Number: Detached},
		),
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createGolden(t *testing.T, dir string) {
	w, err := Create(dir, goldenManifest)
	must(t, err)
	must(t, w.AddFile(goldenFile.Name, false, func(w io.Writer) error { return frames.Pack(w, goldenProgram) }))
	root := w.AppendLog(RootLog)
	_, err = root.AddData(goldenPage[:])
	must(t, err)
	logs := map[string]*LogWriter{"logs/1": root, "logs/2": w.AppendLog(2), "keyframes/3": root.CreateKeyframe(goldenKeyframe)}
	for path, events := range goldenLogs() {
		log := logs[path]
		for i := range events {
			must(t, log.Append(&events[i]))
		}
		must(t, log.Close())
	}
	must(t, w.Close())
}

func readEvents(log *LogReader, err error) (events []Event, _ error) {
	if err != nil {
		return nil, err
	}
	defer log.Close()
	for {
		e, err := log.Next()
		if err == io.EOF {
			return events, nil
		} else if err != nil {
			return events, err
		}
		events = append(events, detach(e))
	}
}

// checkGolden reads every part of a copy of the golden recording.
func checkGolden(dir string) error {
	r, err := Open(dir)
	if err != nil {
		return err
	}
	defer r.Close()
	var file bytes.Buffer
	var page [PageSize]byte
	logs, logsErr := r.Logs()
	root, rootErr := readEvents(r.OpenLog(RootLog))
	child, childErr := readEvents(r.OpenLog(2))
	keyframe, keyframeErr := readEvents(r.OpenKeyframe(goldenKeyframe))
	_, fileErr := r.WriteFile(&file, goldenFile.Name)
	if err := errors.Join(logsErr, rootErr, childErr, keyframeErr, fileErr, r.ReadPages(page[:], 0)); err != nil {
		return err
	}
	events := map[string][]Event{"logs/1": root, "logs/2": child, "keyframes/3": keyframe}
	if !reflect.DeepEqual(r.Manifest, goldenManifest) || !slices.Equal(logs, []uint32{1, 2}) ||
		!maps.EqualFunc(events, goldenLogs(), sameEvents) || !bytes.Equal(file.Bytes(), goldenProgram) || page != goldenPage {
		return fmt.Errorf("it reads as another recording: %+v, %+v", r.Manifest, events)
	}
	return nil
}

// filesOf returns the files of a recording, by their paths in it.
func filesOf(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return files
}

func TestGoldenOpens(t *testing.T) { must(t, checkGolden(goldenDir)) }

// The bytes are compared unpacked, as a compressor is free to improve.
func TestGoldenIsWhatIsWritten(t *testing.T) {
	dir := *writeGolden
	if dir == "" {
		dir = t.TempDir()
	}
	createGolden(t, dir)
	must(t, checkGolden(dir))
	unpacked := func(dir string) map[string][]byte {
		files := filesOf(t, dir)
		for path, stored := range files {
			if path != manifestName {
				var content bytes.Buffer
				_, err := frames.NewReader(bytes.NewReader(stored)).WriteTo(&content)
				must(t, err)
				files[path] = content.Bytes()
			}
		}
		return files
	}
	if got, want := unpacked(dir), unpacked(goldenDir); !maps.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("the format has changed:\ngot  %q\nwant %q", got, want)
	}
}

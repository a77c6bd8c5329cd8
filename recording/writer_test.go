package recording

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

func create(t *testing.T) (*Writer, *Recording) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "recording")
	w, err := Create(dir, goldenManifest)
	must(t, err)
	r, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { w.Drop(); r.Close() })
	return w, r
}

func appendLog(t *testing.T, w *Writer, id uint32, events ...Event) *LogWriter {
	t.Helper()
	log, err := w.AppendLog(id)
	must(t, err)
	for i := range events {
		must(t, log.Append(&events[i]))
	}
	return log
}

func wantLog(t *testing.T, r *Recording, want ...Event) {
	t.Helper()
	if got, err := readEvents(r.OpenLog(RootLog)); err != nil || !sameEvents(got, want) {
		t.Fatalf("read %+v, %v\nwant %+v", got, err, want)
	}
}

func TestLogsRoundTrip(t *testing.T) {
	w, r := create(t)
	var id uint32
	rapid.Check(t, func(rt *rapid.T) {
		id++
		want, log := anyLog.Draw(rt, "log"), appendLog(t, w, id)
		for _, e := range want {
			must(t, log.Append(&e))
			switch rapid.SampledFrom([]string{"go on", "flush", "reopen"}).Draw(rt, "then") {
			case "flush":
				must(t, log.Flush())
			case "reopen":
				must(t, log.Flush())
				log.Drop()
				log = appendLog(t, w, id)
			}
		}
		must(t, log.Close())
		if got, err := readEvents(r.OpenLog(id)); err != nil || !sameEvents(got, want) {
			rt.Fatalf("read %+v, %v", got, err)
		}
	})
}

func TestLargestEventsFit(t *testing.T) {
	w, r := create(t)
	largest := Event{Kind: Changes}
	for range MaxEffects {
		const most = 1<<64 - 1
		largest.Effects = append(largest.Effects, Effect{
			Op: Map, Addr: most, Size: most, Offset: most, Value: most, Source: goldenFile,
			Data: make([]byte, MaxEventData/MaxEffects),
		})
	}
	want := []Event{{Kind: Gap, Text: string(make([]byte, logFrameSize-100))}, largest, largest, {Kind: End}}
	must(t, appendLog(t, w, RootLog, want...).Close())
	wantLog(t, r, want...)
}

func TestResumeAfterTornFrame(t *testing.T) {
	w, r := create(t)
	kept := Event{Kind: Signal, Thread: 5, Time: 100, Number: 10}
	log := appendLog(t, w, RootLog, kept)
	must(t, log.Flush())
	must(t, log.Append(&Event{Kind: Signal, Thread: 6, Time: 200}))
	must(t, log.Flush())
	info, err := log.file.Stat()
	must(t, err)
	must(t, log.file.Truncate(info.Size()-1))
	log.Drop()
	if got, err := readEvents(r.OpenLog(RootLog)); !errors.Is(err, ErrTruncated) || !sameEvents(got, []Event{kept}) {
		t.Fatalf("the torn log reads as %+v, %v", got, err)
	}

	must(t, appendLog(t, Reopen(w.dir), RootLog, Event{Kind: Gap}, Event{Kind: End, Time: 300}).Close())
	wantLog(t, r, kept, Event{Kind: Gap, Time: kept.Time}, Event{Kind: End, Time: 300})
}

func TestEndedLogTakesNoMore(t *testing.T) {
	w, r := create(t)
	end := Event{Kind: End, Result: 3}
	must(t, appendLog(t, w, RootLog, end, Event{Kind: Gap}).Close())
	must(t, appendLog(t, w, RootLog, Event{Kind: Gap}, Event{Kind: End}).Close())
	wantLog(t, r, end)
}

func addPage(t *testing.T, w *Writer, content byte) uint64 {
	t.Helper()
	offset, err := w.AddPage(&[PageSize]byte{PageSize - 1: content})
	must(t, err)
	return offset
}

func wantPage(t *testing.T, r *Recording, offset uint64, content byte) {
	t.Helper()
	var page [PageSize]byte
	must(t, r.ReadPages(page[:], offset))
	if page != [PageSize]byte{PageSize - 1: content} {
		t.Errorf("the page at %d is not page %d", offset, content)
	}
}

func TestPagesAreStoredOnce(t *testing.T) {
	const distinct = 2*pageFrameSize/PageSize + 1
	w, r := create(t)
	for i := range 3 * distinct {
		if got, want := addPage(t, w, byte(i%distinct)), uint64(i%distinct*PageSize); got != want {
			t.Fatalf("page %d is at %d, want %d", i, got, want)
		}
	}
	must(t, w.Close())
	for i := range byte(distinct) {
		wantPage(t, r, uint64(i)*PageSize, i)
	}
	if err := r.ReadPages(make([]byte, 1), distinct*PageSize); !errors.Is(err, ErrTruncated) {
		t.Errorf("more was stored: %v", err)
	}
}

func TestPagesOfStoredEventsSurviveACrash(t *testing.T) {
	w, r := create(t)
	kept := addPage(t, w, 1)
	log := appendLog(t, w, RootLog, Event{Kind: Changes})
	must(t, log.Flush())
	addPage(t, w, 2) // is lost
	log.Drop()
	w.Drop()

	w = Reopen(w.dir)
	later := addPage(t, w, 3)
	must(t, w.Close())
	wantPage(t, r, kept, 1)
	wantPage(t, r, later, 3)
}

func TestAddFileLeavesNoPart(t *testing.T) {
	w, _ := create(t)
	failure := errors.New("the disk is full")
	fail := func(io.Writer) error { return failure }
	if err := w.AddFile(goldenFile.Name, fail); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if files := parts(t, filepath.Join(w.dir, filesName)); len(files) != 0 {
		t.Errorf("it left %q", files)
	}
	must(t, w.AddFile(goldenFile.Name, func(io.Writer) error { return nil }))
	if err := w.AddFile(goldenFile.Name, fail); err != nil {
		t.Errorf("a file was packed twice: %v", err)
	}
}

func TestCreateIsPrivateAndOverwritesNothing(t *testing.T) {
	w, _ := create(t)
	info, err := os.Stat(w.dir)
	must(t, err)
	if info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
	if _, err := Create(w.dir, Manifest{}); err == nil {
		t.Error("a second recording was created over the first")
	}
	must(t, w.Remove())
	_, err = Create(w.dir, Manifest{})
	must(t, err)
}

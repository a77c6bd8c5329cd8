package filecache

import (
	"os"
	"slices"
	"testing"
	"time"
)

func openJournal(t *testing.T, c *Cache, subject string) *Journal {
	j, err := c.OpenJournal(subject)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(j.Close)
	return j
}

func TestJournal(t *testing.T) {
	c := New(t.TempDir())
	writer, reader := openJournal(t, c, "a"), openJournal(t, c, "a")
	var want [][NoteSize]byte
	for i := range byte(100) {
		writer.Add([NoteSize]byte{i})
		want = append(want, [NoteSize]byte{i})
	}
	if got := reader.News(); !slices.Equal(got, want) || len(reader.News()) > 0 {
		t.Errorf("the reader has got %d notes, or some twice", len(got))
	}
	if err := os.Chtimes(writer.file.Name(), time.Time{}, time.Now().Add(-2*journalLife)); err != nil {
		t.Fatal(err)
	}
	if len(openJournal(t, c, "b").News()) > 0 || len(openJournal(t, c, "a").News()) > 0 {
		t.Error("notes have reached another subject, or have outlived their journal")
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(make([]byte, entrySize))
	f.Add(slices.Repeat([]byte("damaged!"), entrySize))
	f.Fuzz(func(t *testing.T, damage []byte) {
		j, note := openJournal(t, New(t.TempDir()), "a"), [NoteSize]byte{7}
		if _, err := j.file.Write(damage[:min(len(damage), maxJournalSize/2)/entrySize*entrySize]); err != nil {
			t.Fatal(err)
		}
		if j.Add(note); !slices.Contains(j.News(), note) {
			t.Error("damage hides a later note")
		}
	})
}

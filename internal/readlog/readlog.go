// Package readlog keeps the account of who read or changed what through the replay service.
//
// It is JSON Lines in the data folder, only ever appended to. When a file is full it is renamed, and the
// oldest is dropped. Refusals, lists and all the rest have files of their own, so that a stranger's
// requests cannot push out anything that was allowed, nor a polling script who saw a guest's memory.
package readlog

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
)

const (
	fileSize = 8 << 20
	files    = 8   // of each series
	maxText  = 256 // of what a client can choose
)

// The series of files.
const (
	refused = "refused"
	listed  = "listed"
	allowed = "allowed"
)

// An Entry is one request, or for one that touches several calls one of those.
type Entry struct {
	Time      time.Time   `json:"time"`
	Who       string      `json:"who"` // empty without valid credentials
	Address   string      `json:"address"`
	Operation string      `json:"operation"`
	Role      access.Role `json:"role,omitempty"` // that it needed
	Ref       string      `json:"ref,omitempty"`
	DryRun    bool        `json:"dryRun,omitempty"`
	Subject
	Refused string `json:"refused,omitempty"` // the class of error, if nothing was done
}

// A Subject is what a request has turned out to mean.
type Subject struct {
	Namespace  string `json:"namespace,omitempty"`
	Function   string `json:"function,omitempty"`
	Invocation string `json:"invocation,omitempty"`
	Recording  string `json:"recording,omitempty"`
	Token      string `json:"token,omitempty"` // its name
}

func (e *Entry) series() string {
	switch {
	case e.Refused != "":
		return refused
	case e.Role == access.List || e.Role == "" && e.Token == "":
		return listed
	}
	return allowed
}

// A Log is written by one process. It is safe for concurrent use.
type Log struct {
	home     string
	fileSize int64
	mu       sync.Mutex
}

// New returns the log of a data folder.
func New(home string) *Log { return &Log{home: home, fileSize: fileSize} }

// path returns that of a file, by its age in files.
func path(home, series string, age int) string {
	return filepath.Join(home, "reads", fmt.Sprintf("%s.%d.jsonl", series, age))
}

// Append adds an entry. One for more than a list is on the disk when it returns.
func (l *Log) Append(e Entry) error {
	for _, text := range []*string{&e.Ref, &e.Namespace, &e.Function, &e.Operation} {
		*text = (*text)[:min(len(*text), maxText)]
	}
	f, err := l.write(&e)
	if err != nil {
		return err
	}
	if e.series() == allowed {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func (l *Log) write(e *Entry) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time = time.Now().UTC()
	line, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	newest := path(l.home, e.series(), 0)
	info, err := os.Stat(newest)
	if err != nil {
		err = os.MkdirAll(filepath.Dir(newest), 0o700)
	} else if info.Size() >= l.fileSize {
		err = l.rotate(e.series())
	}
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(newest, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A line that a full disk has cut short must not take this one with it.
	if last := []byte{'\n'}; info != nil && info.Size() > 0 {
		if _, _ = f.ReadAt(last, info.Size()-1); last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	if _, err := f.Write(append(line, '\n')); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (l *Log) rotate(series string) error {
	for age := files - 1; age > 0; age-- {
		if err := os.Rename(path(l.home, series, age-1), path(l.home, series, age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Read returns the newest entries that are wanted, the newest first. A limit of 0 is none.
func Read(home string, wanted func(*Entry) bool, limit int) (entries []*Entry, err error) {
	for _, series := range []string{allowed, listed, refused} {
		start := len(entries)
		var seen []fs.FileInfo // a file that is renamed meanwhile comes up twice
		for age := 0; age < files && (limit == 0 || len(entries)-start < limit); age++ {
			found, err := readFile(path(home, series, age), wanted, &seen)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			slices.Reverse(found)
			entries = append(entries, found...)
		}
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int { return b.Time.Compare(a.Time) })
	if limit > 0 && limit < len(entries) {
		entries = entries[:limit]
	}
	return entries, nil
}

func readFile(path string, wanted func(*Entry) bool, seen *[]fs.FileInfo) (entries []*Entry, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || slices.ContainsFunc(*seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil, err
	}
	*seen = append(*seen, info)
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, fileSize)
	for lines.Scan() {
		if e := new(Entry); json.Unmarshal(lines.Bytes(), e) == nil && wanted(e) {
			entries = append(entries, e)
		}
	}
	return entries, lines.Err()
}

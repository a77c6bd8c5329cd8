package export

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
)

const (
	formatVersion   = 1
	descriptionName = "invocation.json"

	maxDescription = 16 << 20
	maxEntries     = 1 << 18
	maxMoments     = 1 << 16
	// maxEvent keeps sums of event numbers from wrapping.
	maxEvent = 1 << 62
)

// description is the content of invocation.json.
type description struct {
	Format     int                   `json:"format"`
	Invocation *recording.Invocation `json:"invocation"`
}

// A File is an exported invocation. Nothing in it is trusted.
type File struct {
	Recording  *recording.Recording
	Invocation *recording.Invocation
}

// Open opens an exported file, which messages call name.
func Open(r io.ReaderAt, size int64, name string) (*File, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole exported invocation (%w): name a file that `reprise export` wrote, "+
			"or a folder that `reprise record -o` wrote", name, err)
	}
	about, err := describe(archive)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is not an exported invocation, as it has no %s: name a file that `reprise export` wrote", name, descriptionName)
	case errors.Is(err, recording.ErrNewerFormat):
		return nil, fmt.Errorf("%s is %w; upgrade reprise", name, err)
	case err != nil:
		return nil, fmt.Errorf("%s is %w: %s; copy or export it again", name, recording.ErrCorrupt, printable.Text(err.Error()))
	}
	f := &File{Invocation: about.Invocation}
	if f.Recording, err = recording.OpenFS(archive, name); err != nil {
		return nil, err
	}
	return f, nil
}

func describe(archive *zip.Reader) (about description, err error) {
	if len(archive.File) > maxEntries {
		return about, fmt.Errorf("it has more than %d entries", maxEntries)
	}
	entry, err := archive.Open(descriptionName)
	if err != nil {
		return about, err
	}
	defer entry.Close()
	text, err := io.ReadAll(io.LimitReader(entry, maxDescription))
	if err != nil {
		return about, err
	}
	// The version is read alone, since a later one may give the other members other types. The
	// moments are counted first, since each takes far more room decoded than as text.
	var outline struct {
		Format     int
		Invocation struct{ Timeline []struct{} }
	}
	if err = json.Unmarshal(text, &outline); outline.Format > formatVersion {
		return about, recording.ErrNewerFormat
	} else if err != nil {
		return about, err
	} else if len(outline.Invocation.Timeline) > maxMoments {
		return about, fmt.Errorf("its timeline has more than %d moments", maxMoments)
	}
	if err := json.Unmarshal(text, &about); err != nil {
		return about, err
	}
	if about.Format < 1 || about.Invocation == nil {
		return about, errors.New("it describes no invocation")
	}
	return about, checkInvocation(about.Invocation)
}

var outcomes = []recording.Outcome{
	recording.OutcomeOK, recording.OutcomeError, recording.OutcomeCrash, recording.OutcomeTimeout,
	recording.OutcomeKilled, recording.OutcomeRunning, recording.OutcomeUnknown,
}

func checkInvocation(inv *recording.Invocation) error {
	within := func(s recording.Span) bool {
		return inv.Request.First <= s.First && s.First <= s.Last && s.Last <= inv.LastEvent && min(s.Skip, s.Size, s.Unseen) >= 0
	}
	switch {
	case inv.ID.Version() != 7:
		return errors.New("its invocation's id is not a UUID of version 7")
	case !slices.Contains(outcomes, inv.Outcome) || inv.Status < 0 || inv.Status > 999 || inv.Duration < 0 || inv.Omitted < 0 ||
		!slices.Contains([]int{0, recording.StreamStdout, recording.StreamReply}, inv.Stream):
		return errors.New("its invocation has an impossible outcome")
	case inv.Missing != "" || inv.Log == 0 || inv.Request.First == 0 || inv.LastEvent > maxEvent || !within(inv.Request) ||
		inv.Response.First != 0 && !within(inv.Response):
		return errors.New("its invocation names impossible events")
	}
	return nil
}

func unrecorded(inv *recording.Invocation) error {
	return fmt.Errorf("invocation %s was not recorded whole, so there is nothing to export: %s", inv.ID, printable.Text(inv.Missing))
}

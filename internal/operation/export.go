package operation

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/export"
)

// Export is `reprise export`. It writes the file to Stdout.
var Export = &Operation[Replayed, Exported]{Route{
	Name: "export", Method: http.MethodGet, Path: "/invocations/{ref}/export", Role: access.Reveal, Load: Heavy, Shape: Bytes,
	Summary: "Give a call as a file that replays anywhere. It is not encrypted, and holds the function's memory.",
}, exportInvocation}

// Pin is `reprise pin`.
var Pin = &Operation[Replayed, Imported]{Route{
	Name: "pin", Method: http.MethodPost, Path: "/invocations/{ref}/pin", Role: access.Reveal, Load: Heavy,
	Summary: "Keep a call for good, with the objects that it read.",
}, pin}

// Import is `reprise import`. It reads the file from Input.
var Import = &Operation[ImportQuery, Imported]{Route{
	Name: "import", Method: http.MethodPost, Path: "/invocations", Role: access.Deploy, Load: Heavy, Upload: true,
	Summary: "Put an exported call into the store.",
}, importFile}

// An Exported describes an exported file.
type Exported struct {
	ID         uuid.UUID `json:"id"`
	File       string    `json:"file,omitempty"` // for the client to fill in
	Size       int64     `json:"size"`
	OtherCalls int       `json:"otherCalls"`
	Verified   bool      `json:"verified"`
}

// An Imported says where an invocation lies in a store.
type Imported struct {
	ID        uuid.UUID `json:"id"`
	Recording uuid.UUID `json:"recording"`
	Pinned    bool      `json:"pinned"`
	Added     bool      `json:"added"`
}

// An ImportQuery says where a file goes.
type ImportQuery struct {
	Place
	Pin  bool   `query:"pin" doc:"Keep it whatever the retention."`
	Name string `query:"name" doc:"What messages call the file."`
}

func (s *session) openForExport(q Replayed) (*reference, export.Options, error) {
	ref, err := s.open(q)
	if err != nil {
		return nil, export.Options{}, err
	}
	options := export.Options{Replay: ref.options}
	if options.Replay.Remark = nil; ref.Invocation == nil {
		err = wholeRecording(q.Ref)
	} else if ref.store != nil {
		options.OtherCalls, err = export.OtherCalls(s.ctx, ref.store, ref.Recording, ref.Invocation)
	}
	return ref, options, err
}

func exportInvocation(s *session, q Replayed, yield func(Exported) error) error {
	ref, options, err := s.openForExport(q)
	if err != nil {
		return err
	}
	// The file is read again to be checked, so a stream will not do.
	file, direct := s.Stdout.(*os.File)
	if !direct {
		if file, err = s.scratchFile(); err != nil {
			return err
		}
	}
	report, err := export.Write(file, ref.Recording, ref.Invocation, options)
	if err == nil && !direct {
		_, err = io.Copy(s.Stdout, io.NewSectionReader(file, 0, report.Size))
	}
	if err != nil {
		return err
	}
	s.remarkOnCopy(report)
	return yield(Exported{ID: ref.Invocation.ID, Size: report.Size, OtherCalls: report.OtherCalls, Verified: report.Unverified == nil})
}

// scratchFile returns one with no name, so that nothing stays in the clear if the process is killed.
func (s *session) scratchFile() (*os.File, error) {
	f, err := os.CreateTemp(s.Store.Home, ".scratch-*")
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, f)
	return f, os.Remove(f.Name())
}

func (s *session) remarkOnCopy(report export.Report) {
	if report.Long {
		s.Remark("the copy begins at the recorder's last keyframe, and holds every request since then verbatim")
	}
	if report.Unverified != nil {
		s.Remark("the copy could not be replayed here: " + report.Unverified.Error())
	}
}

func pin(s *session, q Replayed, yield func(Imported) error) error {
	ref, options, err := s.openForExport(q)
	if err == nil && ref.store == nil {
		ref.store, err = s.enter(q.Place)
	}
	if err != nil {
		return err
	}
	imported, report, err := export.Pin(s.ctx, ref.store, ref.Recording, ref.Invocation, options)
	if err != nil {
		return err
	}
	s.remarkOnCopy(report)
	return yield(s.imported(ref.Invocation.ID, imported))
}

func importFile(s *session, q ImportQuery, yield func(Imported) error) (err error) {
	f, direct := s.Input.(*os.File)
	if !direct {
		if f, err = s.scratchFile(); err != nil {
			return err
		} else if _, err := io.Copy(f, s.Input); err != nil {
			return fmt.Errorf("cannot receive the file: %w", err)
		}
	}
	file, err := s.openExported(f, cmp.Or(q.Name, "the file"))
	var open *store.Store
	if err == nil {
		open, err = s.enterToWrite(q.Place)
	}
	if err != nil {
		return err
	}
	imported, err := file.Import(s.ctx, open, export.ImportOptions{Pin: q.Pin})
	if err != nil {
		return err
	}
	return yield(s.imported(file.Invocation.ID, imported))
}

func (s *session) imported(id uuid.UUID, i export.Imported) Imported {
	switch {
	case i.Unsent != nil:
		s.Remark(i.Unsent.Error())
	case i.Known && i.Pinned:
		s.Remark("it was pinned already")
	case i.Known:
		s.Remark("the store had it already")
	}
	return Imported{id, i.Recording, i.Pinned, !i.Known}
}

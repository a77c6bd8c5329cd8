package recording

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
)

var (
	// ErrTruncated means that a part of a recording is cut short or missing.
	ErrTruncated = frames.ErrTruncated
	// ErrCorrupt means that a part of a recording is not what was written.
	ErrCorrupt = frames.ErrCorrupt
	// ErrNewerFormat means that a later release wrote the recording.
	ErrNewerFormat = errors.New("in a newer format")
	// ErrNoKeyframe means that the recorder began a keyframe, and did not complete it.
	ErrNoKeyframe = parts.ErrNoKeyframe
)

// explain names the part of a recording that err is about, and the remedy.
func explain(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the recording is %w: %s is missing; copy the whole folder again", ErrTruncated, path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; a recording is private to the user who made it, who can share it with chmod -R", err)
	case errors.Is(err, ErrTruncated):
		return fmt.Errorf("%s is %w; it was copied in part, or its recorder was killed or is still running", path, err)
	case errors.Is(err, ErrCorrupt):
		return fmt.Errorf("%s is %w; restore the recording from another copy", path, err)
	case errors.Is(err, ErrNewerFormat):
		return fmt.Errorf("%s is %w; upgrade reprise", path, err)
	}
	return err
}

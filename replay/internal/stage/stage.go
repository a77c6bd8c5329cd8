//go:build linux && amd64

package stage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A Stage is a target's timeline. Closing it ends all of its guests.
type Stage struct {
	Target
	*timeline.Timeline
	Library *image.Library
}

// Open returns the stage of a call from its request to its last event, or of a process's last program.
func Open(ctx context.Context, t Target) (*Stage, error) {
	if inv := t.Invocation; inv != nil && inv.Missing != "" {
		return nil, &player.IncompleteError{Missing: []string{printable.Text(inv.Missing)}}
	} else if inv != nil && cmp.Or(t.Log, inv.Log) == inv.Log {
		t.Log = inv.Log
		return OpenEvents(ctx, t, max(inv.Request.First, 1), inv.LastEvent)
	}
	logs, err := t.Recording.Logs()
	if err != nil {
		return nil, err
	} else if len(logs) == 0 || t.Log != 0 && !slices.Contains(logs, t.Log) {
		return nil, fmt.Errorf("the recording has no log %d; `reprise show` gives each event's log before the colon", t.Log)
	} else if t.Log == 0 && len(logs) > 1 {
		t.Remark("the recording has %d processes, and this is that of log %d; --log chooses another", len(logs), logs[0])
	}
	t.Log, t.Invocation = cmp.Or(t.Log, logs[0]), nil
	return OpenEvents(ctx, t, 1, 0)
}

// OpenEvents returns the stage of some events of the target's log.
func OpenEvents(ctx context.Context, t Target, first, last uint64) (*Stage, error) {
	scene, err := player.OpenScene(t.Recording, t.Log, first, last, t.Options)
	if err != nil {
		return nil, err
	}
	if end := scene.Ending; end != nil && end.Kind == recording.Gap {
		t.Remark("only the first part can be measured: %s", printable.Text(end.Text))
	}
	line, err := timeline.New(scene, func(text string) { t.Remark("%s", text) })
	if err != nil {
		scene.Close()
		return nil, err
	}
	line.Interrupted = func() bool { return ctx.Err() != nil }
	return &Stage{t, line, image.NewLibrary(scene)}, nil
}

// Index returns where the event with a number is among the stage's, or would be.
func (s *Stage) Index(number uint64) int {
	return int(min(max(number, s.Number(0))-s.Number(0), uint64(len(s.Events))))
}

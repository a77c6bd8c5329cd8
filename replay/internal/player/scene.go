//go:build linux && amd64

package player

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// maxScene bounds the memory that a scene's events take.
const maxScene = 1 << 30

// ErrEmptyScene means that the guest runs at none of the events that were asked for.
var ErrEmptyScene = errors.New("no events there that can be replayed")

// A Scene is a part of one log, in one address space and with no gap, that can be replayed any number
// of times. It and its guests must be used by the goroutine that opened it.
type Scene struct {
	Log    uint32
	Events []recording.Event
	// Ending is the End or the Gap that follows Events, if that is why they end. Too many events make a Gap.
	Ending *recording.Event
	// Opening stands before the first event. Others are copied from it, and it must not be played.
	Opening *Guest
	// Cache is memory that all of the guests have at CacheAddress, apart from its page at CacheGuard.
	Cache        []byte
	CacheAddress uint64

	session  *session
	first    uint64 // the number of Events[0]
	overruns bool
}

// CacheGuard is the offset in Scene.Cache of a page that guests cannot touch.
const CacheGuard = 2 << 20

// OpenScene returns the events of a log from first to last, or to its end if last is 0. If the process
// starts a program or has a gap among them, the scene is the last part that can be replayed.
func OpenScene(r *recording.Recording, log uint32, first, last uint64, o Options) (_ *Scene, err error) {
	s := &Scene{Log: log}
	if err := s.read(r, first, last); err != nil {
		return nil, err
	}
	o.From = 0
	var p *process
	if s.session, p, err = seek(r, log, s.first, o.withDefaults(), needs{forks: true, interaction: true}); err != nil {
		return nil, err
	}
	if p.guest == nil {
		err = &IncompleteError{append(s.session.missing, fmt.Sprintf("the process's state at event %d:%d is not known", log, s.first))}
	} else {
		s.Opening = &Guest{Executor: p.guest.Executor, scene: s, process: p}
		err = p.explain(s.mapCache())
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Scene) read(r *recording.Recording, first, last uint64) error {
	log, err := r.OpenLogAt(s.Log, first)
	if err != nil {
		return err
	}
	defer log.Close()
	// A scene opens after what builds an address space, which is up to the first event that runs code.
	building, inGap, size := false, false, 0
	for s.first = first; last == 0 || log.Number() < last; {
		e, err := log.Next()
		if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) && len(s.Events) > 0 {
			break
		} else if err != nil {
			return err
		}
		switch {
		case e.Kind == recording.Start, e.Kind == recording.Forked, inGap && isUsable(r, e):
			building, inGap = true, false
		case inGap:
		case e.Kind == recording.Gap, e.Kind == recording.End:
			inGap, s.Ending = true, new(cloneEvent(e))
		case building && !Runs(e):
		default:
			if building {
				building, s.first, s.Events, s.Ending, size = false, log.Number(), nil, nil, 0
			}
			if len(s.Events) == cap(s.Events) { // append would copy millions many times over
				s.Events = slices.Grow(s.Events, len(s.Events))
			}
			s.Events = append(s.Events, cloneEvent(e))
			if size += sizeOf(e); size > maxScene {
				reason := fmt.Sprintf("its first %d events fill the %d MiB that may be held", len(s.Events), maxScene>>20)
				s.Ending = &recording.Event{Kind: recording.Gap, Text: reason}
				return nil
			}
		}
	}
	if len(s.Events) == 0 {
		return fmt.Errorf("log %d has %w; `reprise show` lists what it has", s.Log, ErrEmptyScene)
	}
	return nil
}

// Runs reports whether an event's thread has run its own code since the event before.
func Runs(e *recording.Event) bool { return e.Kind.Arrives() || e.Kind == recording.Preempt }

func isUsable(r *recording.Recording, e *recording.Event) bool {
	if e.Kind != recording.Keyframe {
		return false
	}
	keyframe, err := r.OpenKeyframe(e.Number)
	return err == nil && keyframe.Close() == nil
}

func cloneEvent(e *recording.Event) recording.Event {
	clone := *e
	clone.Args, clone.Effects = slices.Clone(e.Args), slices.Clone(e.Effects)
	for i := range clone.Effects {
		clone.Effects[i].Data = bytes.Clone(clone.Effects[i].Data)
	}
	return clone
}

func sizeOf(e *recording.Event) int {
	size := int(unsafe.Sizeof(*e)) + len(e.Text)
	for _, f := range e.Effects {
		size += int(unsafe.Sizeof(f)) + len(f.Data) + len(f.Source.Name)
	}
	return size
}

func (s *Scene) mapCache() error {
	sources := s.session.sources
	offset, err := sources.newShared()
	if err != nil {
		return err
	}
	if s.CacheAddress, err = s.Opening.MapCache(offset, CacheGuard); err != nil {
		return err
	}
	s.Cache, err = unix.Mmap(int(sources.shared.Fd()), int64(offset), executor.CacheSize, readWrite, unix.MAP_SHARED)
	return err
}

// Overrun is for a process that was killed at a time. If a thread had been computing for a while by then, this
// adds a Step event for the start of that stretch, so that it can be seen what the thread was doing.
func (s *Scene) Overrun(killed time.Duration) {
	const least, steps = 20 * time.Millisecond, 1 << 20 // which take far less time
	last := s.Events[len(s.Events)-1]
	// A signal that ends a process may come with a call, after which nothing more has run.
	signals := slices.Contains([]uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGPROCMASK}, last.Number)
	returned := (last.Kind == recording.Call || last.Kind == recording.Return) && last.Result >= 0 && !signals
	if (returned || last.Kind == recording.Probe) && killed-last.Time-last.Duration > least {
		s.Events, s.overruns = append(s.Events, recording.Event{Kind: recording.Step, Thread: last.Thread, Time: last.Time + last.Duration, Number: steps}), true
	}
}

// IsOverrun reports whether an event is that one. Playing it does nothing, and nothing can check it.
func (s *Scene) IsOverrun(i int) bool { return s.overruns && i == len(s.Events)-1 }

// Number returns that of Events[i] in the log.
func (s *Scene) Number(i int) uint64 { return s.first + uint64(i) }

// Layout is that of the scene's address space.
func (s *Scene) Layout() recording.Layout { return s.Opening.process.guest.start.Layout }

// Program returns the process's id, and the path of the program that it was started with.
func (s *Scene) Program() (pid uint32, path string) {
	start := &s.Opening.process.guest.start
	return start.Number, start.Text
}

// Room returns the share of the limit on memory that is still free.
func (s *Scene) Room() float64 {
	return 1 - float64(s.session.sandbox.MemoryUsed())/float64(s.session.sandbox.MemoryLimit())
}

// Close ends every guest.
func (s *Scene) Close() {
	s.session.close()
	if s.Cache != nil {
		_ = unix.Munmap(s.Cache)
	}
}

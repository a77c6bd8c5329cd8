//go:build linux && amd64

package player

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

const (
	// maxProcesses bounds those that are open at once. A recorder has room for fewer.
	maxProcesses = 2048
	// maxMissing bounds an IncompleteError.
	maxMissing = 1000
)

// session is one replay of a recording.
type session struct {
	recording *recording.Recording
	options   Options
	sources   *sources
	sandbox   *executor.Sandbox

	open     []*process
	met      map[uint32]bool // logs
	started  bool            // some process has been run
	launched []uint32        // in a container, the logs with no parent
	missing  []string
	result   Result

	// These are for the replay of a part of one log.
	alone             bool // its children are not replayed
	seeking           bool // the part has not begun, and output is dropped
	request, response tap
	reply             uint64 // the stream with the response, if the process was started for the call
	cache             keyframeCache
}

// The executor's streams.
const (
	streamStdout = 1 + iota
	streamStderr
	streamRequest
	streamResponse
)

// route returns the executor's stream for one of the recording's, or 0 to drop it.
func (s *session) route(stream uint64) uint64 {
	switch {
	case stream == s.reply:
		return streamResponse
	case stream <= recording.StreamStderr:
		return stream
	case s.reply != 0 && stream == recording.StreamCallStderr:
		return streamStderr
	case s.reply != 0 && stream == recording.StreamRequestHead:
		return streamRequest
	}
	return 0
}

// needs says what a session's executors have to be able to do.
type needs struct{ forks, interaction bool }

func newSession(r *recording.Recording, o Options, n needs) (_ *session, err error) {
	if err := checkMachine(r.Manifest); err != nil {
		return nil, err
	}
	s := &session{recording: r, options: o, met: map[uint32]bool{}}
	if s.sources, err = newSources(r, o); err != nil {
		return nil, err
	}
	s.sandbox, err = executor.NewSandbox(executor.Config{
		Streams: map[uint64]io.Writer{
			streamStdout: o.Stdout, streamStderr: o.Stderr, streamRequest: o.Request, streamResponse: o.Response,
		},
		Files: s.sources.files, Shared: s.sources.shared, MaxMemory: o.MaxMemory,
		AllowFork: n.forks, Interactive: n.interaction,
	})
	if err != nil {
		s.sources.close()
		return nil, err
	}
	return s, nil
}

func run(r *recording.Recording, o Options) (Result, error) {
	logs, err := r.Logs()
	if err != nil {
		return Result{}, err
	}
	s, err := newSession(r, o, needs{forks: len(logs) > 1})
	if err != nil {
		return Result{}, err
	}
	defer s.close()

	// Beside the root, this loop finds the logs whose start fell in a gap, and those that were launched
	// in a container.
	if !r.Manifest.Container {
		logs = append([]uint32{recording.RootLog}, logs...)
	}
	for _, id := range logs {
		if s.met[id] {
			continue
		}
		if r.Manifest.Container { // its status is that of its command, if it has only one
			s.launched, s.result.Status = append(s.launched, id), 0
		}
		if err := s.add(id, nil); err != nil {
			return s.result, err
		}
		if err := s.runAll(); err != nil {
			return s.result, err
		}
	}
	switch {
	case len(s.missing) > 0:
		return s.result, &IncompleteError{s.missing}
	case !s.started && o.From > 0:
		return s.result, fmt.Errorf("the recording has no keyframe after %v; `reprise show` lists those that it has", o.From)
	}
	return s.result, nil
}

func checkMachine(m recording.Manifest) error {
	if m.Architecture != runtime.GOARCH {
		return fmt.Errorf("the recording is for %q processors: replay it on one", m.Architecture)
	}
	// The executor itself needs the last three.
	if missing := cpu.Missing(slices.Concat(m.CPUFeatures, []string{"fsgsbase", "sse4_2", "xsave"})); len(missing) > 0 {
		slices.Sort(missing)
		return fmt.Errorf("this CPU lacks %+q, which the recorded program was offered: replay it on one that has that",
			strings.Join(slices.Compact(missing), ", "))
	}
	return nil
}

func (s *session) close() {
	for _, p := range s.open {
		p.close()
	}
	s.sandbox.Close()
	s.sources.close()
	s.cache.writing.Wait()
}

// add opens a process. parent is nil unless that stands at the fork or spawn of this one.
func (s *session) add(id uint32, parent *process) error {
	if s.met[id] || len(s.open) == maxProcesses {
		return fmt.Errorf("the recording is %w: log %d starts twice, or among too many", recording.ErrCorrupt, id)
	}
	s.met[id] = true
	s.result.Processes++
	p, err := openProcess(s, id, 1, parent)
	if err == nil {
		s.open = append(s.open, p)
	}
	return err
}

// runAll always advances the process whose next event is first in order. An event that has no
// order has 0, so each process stands at an ordered event by the time that any of those is taken.
func (s *session) runAll() error {
	for len(s.open) > 0 {
		p := slices.MinFunc(s.open, func(a, b *process) int { return cmp.Compare(a.next.Order, b.next.Order) })
		for first := true; first || p.next != nil && (p.next.Order == 0 || len(s.open) == 1); first = false {
			if err := p.step(); err != nil {
				return p.explain(err)
			}
		}
		if err := p.sync(); err != nil {
			return p.explain(err)
		}
		if p.next == nil {
			s.remove(p)
		}
	}
	return nil
}

func (s *session) remove(p *process) {
	p.close()
	s.open = slices.DeleteFunc(s.open, func(other *process) bool { return other == p })
}

func (s *session) noteMissing(format string, args ...any) {
	if len(s.missing) < maxMissing {
		s.missing = append(s.missing, fmt.Sprintf(format, args...))
	}
}

// explain turns an executor's failure into a Divergence. An error in the log itself counts only if
// the events before it replayed.
func (p *process) explain(err error) error {
	err = cmp.Or(p.sync(), err)
	var failure *executor.Failure
	var limit *executor.LimitError
	switch {
	case errors.As(err, &failure):
		return p.diagnose(failure)
	case errors.As(err, &limit) && limit.Memory != 0:
		return fmt.Errorf("%w; raise it with --memory", err)
	case errors.Is(err, executor.ErrGone) && p.guest != nil:
		return fmt.Errorf("%w in log %d: the guest asked for something that the sandbox forbids, "+
			"or the process was killed from outside", err, p.id)
	}
	return err
}

//go:build linux && amd64

// Package supervisor stores what the stubs of one recording report.
//
// One loop drains every process's ring into its log. It wakes a few times a second while records
// come, sooner if a ring fills, and not at all while the guests are idle. Other goroutines answer
// the stubs' requests about files, so that a slow answer holds up only the process that asked.
//
// The guests never wait long for any of this. If the store fails, the loop goes on draining and
// throws the records away; this is an outage. When it is over, or when one supervisor takes over
// from another, each log gets a gap, and each process is asked for a keyframe.
package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

const (
	drainInterval = 200 * time.Millisecond
	flushInterval = time.Second
	retryInterval = time.Second
	// maxReasons bounds the list in a Report.
	maxReasons = 16
)

// Config is what a supervisor needs beside its Tree.
type Config struct {
	Dir      string    // of a recording that has been created
	Started  time.Time // as in its manifest
	CacheDir string    // may be empty
	// KeyframeInterval asks for keyframes even without a gap, unless it is 0.
	KeyframeInterval time.Duration
}

// A Report says how a recording went.
type Report struct {
	StartError error    // the command's program could not be run
	Gaps       []string // the distinct reasons
	Err        error    // the recording could not be completed
}

// A Supervisor stores one recording.
type Supervisor struct {
	tree   *Tree
	config Config
	clock  *clock
	files  *files

	rootStatus atomic.Pointer[syscall.WaitStatus]
	isHeir     bool // it is not the root's parent, and will get no status

	store     *recording.Writer // nil during an outage
	outage    error             // its cause
	retryDue  time.Duration
	flushDue  time.Duration
	processes [stub.MaxSlots]*process
	unended   []uint32 // logs whose processes ended during the outage
	report    Report
}

// New returns the supervisor of a command that is about to start.
func New(tree *Tree, config Config, store *recording.Writer) *Supervisor {
	return &Supervisor{
		tree:   tree,
		config: config,
		clock:  newClock(config.Started),
		files:  newFiles(tree, filecache.New(config.CacheDir), store),
		store:  store,
	}
}

// NewHeir returns a supervisor that takes over from one that has died.
func NewHeir(tree *Tree, config Config) *Supervisor {
	store, _ := recording.Reopen(config.Dir)
	s := New(tree, config, store)
	s.isHeir, s.store, s.outage = true, nil, errors.New("the supervisor died")
	return s
}

// RootEnded tells the supervisor how the command ended, which completes the recording. Any
// goroutine may call it.
func (s *Supervisor) RootEnded(status syscall.WaitStatus) {
	s.rootStatus.Store(&status)
	s.tree.ringDoorbell()
}

// Run supervises until the command has ended.
func (s *Supervisor) Run() Report {
	stopServing := serve(s.tree, s.files)
	shared := s.tree.shared
	for quietRounds := 0; ; {
		bell := atomic.LoadUint32(&shared.Doorbell)
		if s.rootIsOver() {
			break
		}
		if quietRounds++; s.round() {
			quietRounds = 0
		}
		// A stub reads the flag without a fence, so one more round passes before it is relied on.
		timeout := min(drainInterval, cmp.Or(s.config.KeyframeInterval, never)/2+time.Millisecond)
		if quietRounds > 1 && atomic.SwapUint32(&shared.Idle, 1) == 1 && quietRounds > 2 {
			timeout = 0
		}
		sleep(&shared.Doorbell, bell, timeout)
	}
	atomic.StoreUint32(&shared.Closed, 1)
	stopServing()
	s.complete()
	return s.report
}

func (s *Supervisor) rootIsOver() bool {
	root := s.processes[RootSlot]
	return s.rootStatus.Load() != nil || s.isHeir && root != nil && root.dead.Load()
}

// round looks at every slot once, and reports whether anything happened or is still to happen.
func (s *Supervisor) round() (busy bool) {
	s.tree.beat()
	s.clock.update()
	flush := s.clock.now() >= s.flushDue
	if flush {
		s.flushDue = s.clock.now() + flushInterval
	}
	for slot := range s.processes {
		if p := s.processAt(slot); p != nil {
			busy = s.attend(p, flush) || busy
		}
	}
	s.checkStore(s.files.failure())
	if s.store == nil && s.clock.now() >= s.retryDue {
		s.retryDue = s.clock.now() + retryInterval
		s.endOutage()
		busy = true
	}
	return busy || s.store == nil
}

// processAt returns the process in a slot, if any, and meets it if it is new.
func (s *Supervisor) processAt(slot int) *process {
	shared := &s.tree.shared.Slot[slot]
	if s.processes[slot] != nil || atomic.LoadUint32(&shared.State) < stub.SlotInUse && slot != RootSlot {
		return s.processes[slot]
	}
	ring, err := s.tree.mapRing(slot)
	if err != nil {
		return nil // it fills its ring and enters a gap, unless a later attempt succeeds
	}
	p := &process{slot: slot, id: atomic.LoadUint32(&shared.Log), ring: ring, keyframeDue: s.nextKeyframe()}
	p.scribe = scribe{
		clock: s.clock, paths: s.files.path, willPrint: map[uint32][]stub.EffectRecord{},
		onGap: func(reason string) {
			s.noteGap(reason)
			p.scheduleRecovery(s.clock.now())
		},
	}
	s.processes[slot] = p
	s.openLog(p)
	return p
}

func (s *Supervisor) openLog(p *process) {
	if s.store == nil {
		return
	}
	p.scribe.store, p.scribe.log, p.scribe.err = s.store, s.store.AppendLog(p.id), nil
}

func (s *Supervisor) nextKeyframe() time.Duration {
	if s.config.KeyframeInterval == 0 {
		return never
	}
	return s.clock.now() + s.config.KeyframeInterval
}

func (s *Supervisor) noteGap(reason string) {
	if len(s.report.Gaps) < maxReasons && !slices.Contains(s.report.Gaps, reason) {
		s.report.Gaps = append(s.report.Gaps, reason)
	}
}

func (s *Supervisor) attend(p *process, flush bool) (busy bool) {
	slot := &s.tree.shared.Slot[p.slot]
	pid := int(atomic.LoadUint32(&slot.Pid))
	hasParentHere := p.slot == RootSlot && !s.isHeir
	if pid != 0 && !hasParentHere {
		if !p.watched {
			p.watch(pid, s.tree.ringDoorbell)
		}
		p.poll(pid)
		busy = p.pidfd == nil
	}
	// Its death is read first, so that the drain sees its last record.
	abandoned := atomic.LoadUint32(&slot.State) == stub.SlotAbandoned
	over := p.slot != RootSlot && (p.dead.Load() || abandoned)
	busy = p.drain(s.tree) || busy
	s.noteLostChildren(p)
	if atomic.SwapUint32(&slot.Ringless, 0) != 0 {
		p.scribe.gap(describeGap(stub.GapNoMemory, 0), s.clock.now())
	}
	if over {
		if abandoned {
			p.scribe.exit = new(int64(0))
		}
		s.retire(p)
		return true
	}
	if flush {
		p.flush()
	}
	if s.store != nil && s.clock.now() >= p.keyframeDue {
		p.ring.requestKeyframe()
		p.keyframeDue = s.nextKeyframe()
	}
	s.checkStore(p.scribe.err)
	return busy || p.unflushed || p.keyframeDue == 0 || p.scribe.inGap && p.keyframeDue != never
}

// noteLostChildren asks for keyframes from forks whose parent's state was not stored. They may not
// know that, if the gap began here.
func (s *Supervisor) noteLostChildren(parent *process) {
	for _, id := range parent.scribe.lostChildren {
		for slot := range s.processes {
			if p := s.processAt(slot); p != nil && p.id == id && p.scribe.starts == 0 {
				p.keyframeDue = 0
			}
		}
	}
	parent.scribe.lostChildren = nil
}

// retire ends the log of a dead process, and frees its slot.
func (s *Supervisor) retire(p *process) {
	s.tree.releaseLease(p.id)
	ending, result := p.ending()
	s.endLog(p, ending, result)
	p.ring.erase()
	p.close()
	s.processes[p.slot] = nil
	atomic.AddUint32(&s.tree.shared.Processes, ^uint32(0))
	atomic.StoreUint32(&s.tree.shared.Slot[p.slot].State, stub.SlotFree)
}

func (s *Supervisor) endLog(p *process, ending recording.Ending, result int64) {
	if reason := atomic.LoadUint32(&p.ring.header.Left); reason != stub.GapNone {
		p.scribe.gap(describeGap(reason, 0), s.clock.now())
	}
	p.scribe.finish(ending, result)
	if s.checkStore(p.scribe.err); s.store == nil {
		s.unended = append(s.unended, p.id)
	}
}

// checkStore begins an outage if err is not nil. The logs share the pool of pages, so none of them
// can be trusted to go on.
func (s *Supervisor) checkStore(err error) {
	if err == nil || s.store == nil {
		return
	}
	for _, p := range s.processes {
		if p != nil {
			p.scribe.drop()
		}
	}
	s.store.Drop()
	s.store, s.outage = nil, fmt.Errorf("the recording could not be written: %w", err)
	s.retryDue = s.clock.now() + retryInterval
}

// endOutage tries the store again.
func (s *Supervisor) endOutage() {
	reason := s.outage.Error()
	var err error
	if s.store, err = recording.Reopen(s.config.Dir); err != nil {
		return
	}
	s.checkStore(s.files.retry())
	for len(s.unended) > 0 && s.store != nil {
		p := &process{id: s.unended[0], scribe: scribe{clock: s.clock, onGap: s.noteGap}}
		s.openLog(p)
		p.scribe.gap(reason, 0)
		p.scribe.finish(recording.Killed, 0)
		if s.checkStore(p.scribe.err); s.store != nil {
			s.unended = s.unended[1:]
		}
	}
	for _, p := range s.processes {
		if p != nil && s.store != nil {
			s.openLog(p)
			p.scribe.inGap, p.unflushed = false, true
			p.scribe.gap(reason, 0)
			p.flush()
			s.checkStore(p.scribe.err)
		}
	}
}

// complete ends every log. Processes that outlive the command go on without being recorded.
func (s *Supervisor) complete() {
	s.files.wait()
	s.retryDue = 0
	s.round()
	for _, p := range s.processes {
		if p == nil {
			continue
		}
		ending, result := s.lastEnding(p)
		p.drain(s.tree)
		if errno := atomic.LoadUint32(&p.ring.header.Error); p.slot == RootSlot && errno != 0 && p.scribe.starts <= 1 {
			s.report.StartError = syscall.Errno(errno)
		}
		s.endLog(p, ending, result)
		p.close()
	}
	if s.store == nil {
		s.report.Err = s.outage
	} else {
		s.report.Err = s.store.Close()
	}
	s.files.cache.Trim()
}

func (s *Supervisor) lastEnding(p *process) (recording.Ending, int64) {
	status := s.rootStatus.Load()
	switch {
	case p.slot != RootSlot && p.scribe.exit == nil && !p.hasEnded():
		return recording.Detached, 0
	case p.slot != RootSlot || status == nil:
		return p.ending()
	case status.Signaled():
		return recording.Killed, int64(status.Signal())
	default:
		return recording.Exited, int64(status.ExitStatus())
	}
}

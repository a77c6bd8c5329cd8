//go:build linux && amd64

// Package supervisor stores what the stubs of one recording report.
//
// One loop drains every process's ring into its log, and finds the invocations in it. It wakes a few
// times a second while records come, sooner if a ring fills, and not at all while the guests are
// idle. Other goroutines answer the stubs' requests about files, so that a slow answer holds up only
// the process that asked.
//
// The guests never wait long for any of this. If the store fails, the loop goes on draining and
// throws the records away; this is an outage. When it is over, or when one supervisor takes over
// from another, each log gets a gap, and each process is asked for a keyframe.
package supervisor

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recorder/internal/sched"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recorder/internal/traffic"
	"github.com/reprise-faas/reprise/recording"
)

const (
	drainInterval = 200 * time.Millisecond
	// lastKeyframeWait is how long the end of a recording waits for a keyframe that ends a gap.
	lastKeyframeWait = 5 * time.Second
	// maxReasons bounds the list in a Report.
	maxReasons = 16
)

// Config is what a supervisor needs beside its Tree.
type Config struct {
	// Open returns the recording, as far as it is stored. It is called again after each failure.
	// Without a Catalog, no invocation is listed and nothing outside the recording is referred to.
	Open func() (*recording.Writer, Catalog, error)
	// Committed, if set, is called after each commit, with the size of its catalog. It must not wait.
	Committed func(entries int)

	Recording uuid.UUID
	Function  string
	Started   time.Time         // as in the manifest
	Environ   []string          // the command's, which holds its credentials for object stores
	Forward   objects.Forward   // the endpoint, if any, that stands in for such a store
	CacheDir  string            // may be empty
	Remark    func(text string) // may be nil
	// Version, unless it is empty, names the function and its version, whose replicas learn from each other.
	Version string
	// TrustIDs and Timeout are as in traffic.Config.
	TrustIDs bool
	Timeout  time.Duration
	// PerCall says that each process which joins a container's tree serves one call.
	PerCall bool
	Stores  objects.Stores // that may be dialled on the guests' word
	// AnalystArgs are those, if any, with which this program runs analyst.Serve.
	AnalystArgs []string
	// Witness has the kernel watch Cgroup, a folder, or if that is empty the container's. It needs CacheDir.
	Witness bool
	Cgroup  string

	// Either of these, unless it is 0, asks for keyframes even without a gap: by the clock, or by the
	// time that a server's replay would take.
	KeyframeInterval, KeyframeSpacing time.Duration
}

// A Report says how a recording went.
type Report struct {
	StartError  error    // the command's program could not be run
	Gaps        []string // the distinct reasons
	Invocations int
	Answered    bool  // some call has got a response
	Err         error // the recording could not be completed
}

// A Supervisor stores one recording.
type Supervisor struct {
	tree   *Tree
	config Config
	clock  *clock
	files  *files

	rootStatus atomic.Pointer[syscall.WaitStatus]
	isHeir     bool        // it is not the root's parent, and will get no status
	closing    atomic.Bool // a container's processes have ended

	pause   pause
	crashes crashGuard
	sched   *sched.Watcher
	oom     oomWatch
	hearing *hearing      // nil without Config.Witness
	markDue time.Duration // of the next call that will be overdue, or never

	archive   archive
	tracker   *traffic.Tracker
	examiner  *objects.Examiner
	slots     [stub.MaxSlots]*process
	processes []*process           // in the order of their logs, so that a parent is before its child
	histories map[uint32]*history  // by log
	keyframes map[uint32]*keyframe // that are being written
	heritages map[uint32]heritage  // of the logs that are about to begin
	origins   origins
	staples   staples
	library   library
	report    Report
}

// New returns the supervisor of a command that is about to start.
func New(tree *Tree, config Config) *Supervisor {
	s := &Supervisor{
		tree: tree, config: config, clock: newClock(config.Started),
		files: newFiles(tree, &config), markDue: never,
		histories: map[uint32]*history{}, keyframes: map[uint32]*keyframe{}, heritages: map[uint32]heritage{},
	}
	s.sched = sched.New(sched.Config{Started: config.Started, InContainer: tree.isContainer(), Remark: s.remark})
	if s.library = newLibrary(s.files); !tree.isContainer() {
		s.files.view.takeOwn()
	}
	s.examiner = objects.NewExaminer(objects.ExaminerConfig{
		Environ: config.Environ, Files: tree.guestFiles(), Forward: config.Forward, Stores: config.Stores, Keep: s.files.keep,
	})
	s.tracker = traffic.New(traffic.Config{
		Function: config.Function, Recording: config.Recording, Started: config.Started,
		TrustIDs: config.TrustIDs, Timeout: config.Timeout,
		Emit: s.list, Relayed: s.countRelayed, Objects: objectFilter{s}, FindPeer: s.findPeer,
	})
	s.summonWitness()
	return s
}

// NewHeir returns a supervisor that takes over from one that has died.
func NewHeir(tree *Tree, config Config) *Supervisor {
	s := New(tree, config)
	s.isHeir, s.archive.outage = true, errors.New("the supervisor died")
	s.knowOrigin(nil)
	return s
}

// RootEnded tells the supervisor how the command ended, which completes the recording. Any
// goroutine may call it.
func (s *Supervisor) RootEnded(status syscall.WaitStatus) {
	s.rootStatus.Store(&status)
	s.tree.ringDoorbell()
}

// Finish completes the recording of a container. Any goroutine may call it.
func (s *Supervisor) Finish() {
	s.closing.Store(true)
	s.tree.ringDoorbell()
}

// Glance takes up what other replicas have learned, and keeps an old kill for want of memory from being
// taken for the cause of a later death. Any goroutine may call it, every second or two.
func (s *Supervisor) Glance() {
	s.files.lessons.catchUp()
	s.oom.hasJustKilled()
}

// Run supervises until the command has ended, or until Finish.
func (s *Supervisor) Run() Report {
	defer s.examiner.Close()
	defer s.sched.Close()
	defer s.hearing.close()
	stopServing := serve(s.tree, s.files, s.refuseLaunch, s.AwaitWitness)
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
		if s.markDue != never {
			timeout = min(timeout, max(s.markDue-s.clock.now(), time.Millisecond))
		} else if quietRounds > 1 && atomic.SwapUint32(&shared.Idle, 1) == 1 && quietRounds > 2 {
			timeout = 0
		}
		sleep(&shared.Doorbell, bell, timeout)
	}
	s.awaitRecoveries()
	atomic.StoreUint32(&shared.Closed, 1)
	stopServing()
	s.complete()
	return s.report
}

func (s *Supervisor) rootIsOver() bool {
	root := s.slots[RootSlot]
	return s.closing.Load() || s.rootStatus.Load() != nil || s.isHeir && root != nil && root.isRoot && root.dead.Load()
}

// round looks at every slot once, and reports whether anything happened or is still to happen.
func (s *Supervisor) round() (busy bool) {
	s.clock.update()
	busy = s.hearWitness(false) // first, so that the logs have all that it tells of
	s.meetProcesses()
	if s.tendArchive(); s.archive.isUntried() {
		return true // the rings keep the records, and a guest whose ring fills soon stops waiting
	}
	s.tree.beat()
	// A child's records are read only after the parent's that came before them.
	for _, p := range slices.Backward(s.processes) {
		if calls := p.scribe.history.calls; calls != nil && s.clock.now() >= p.callersDue {
			p.callersDue, p.hasCallers = s.clock.now()+drainInterval/2, calls.LookForCallers(s.clock.now(), p.isConnected)
		}
		p.look(s.tree, p.isRoot && !s.isHeir)
		s.oom.follow(p.pid)
		s.hearing.point(p.pid)
		s.followScheduling(p)
	}
	s.markDue = never
	for _, p := range s.processes {
		busy = s.attend(p) || busy
	}
	s.processes = slices.DeleteFunc(s.processes, func(p *process) bool { return s.slots[p.slot] != p })
	s.heedPause()
	s.tracker.Tick(s.clock.now())
	s.commitIfDue()
	return busy || s.tracker.Pending() || len(s.keyframes) > 0 || s.archive.isBusy()
}

func (s *Supervisor) meetProcesses() {
	known := len(s.processes)
	for slot := range min(max(atomic.LoadUint32(&s.tree.shared.Reach), RootSlot+1), stub.MaxSlots) {
		if s.slots[slot] == nil && (s.tree.isRoot(int(slot)) || atomic.LoadUint32(&s.tree.shared.Slot[slot].State) >= stub.SlotInUse) {
			s.meet(int(slot))
		}
	}
	if len(s.processes) > known {
		slices.SortFunc(s.processes, func(a, b *process) int { return cmp.Compare(a.id, b.id) })
	}
}

func (s *Supervisor) meet(slot int) {
	shared := &s.tree.shared.Slot[slot]
	ring, err := s.tree.mapRing(slot)
	if err != nil {
		return // it fills its ring and enters a gap, unless a later attempt succeeds
	}
	p := &process{slot: slot, id: atomic.LoadUint32(&shared.Log), ring: ring, isRoot: s.tree.isRoot(slot)}
	p.isCopier = !p.isRoot && atomic.LoadUint32(&shared.Role) == stub.RoleCopier
	p.scribe = newScribe(s.newHistory(p))
	s.slots[slot], s.processes = p, append(s.processes, p)
}

func (s *Supervisor) noteGap(reason string) {
	if reason != pausedReason && len(s.report.Gaps) < maxReasons && !slices.Contains(s.report.Gaps, reason) {
		s.report.Gaps = append(s.report.Gaps, reason)
	}
}

func (s *Supervisor) attend(p *process) (busy bool) {
	h := p.scribe.history
	busy = p.drain(s.tree) || p.isPolled() || p.hasCallers
	if atomic.SwapUint32(&s.tree.shared.Slot[p.slot].Ringless, 0) != 0 {
		p.scribe.gap(describeGap(stub.GapNoMemory, 0), s.clock.now())
	}
	if h.giveUpOnKeyframe(p.over); p.over {
		s.tree.releaseLease(p.id)
	}
	if p.over && !h.isRecovering() {
		s.retire(p)
		return true
	}
	s.markIfOverdue(p)
	return h.paceKeyframes() || busy
}

// markIfOverdue lets the replay of a call that times out get to where it was stuck, which may be far
// from its last event.
func (s *Supervisor) markIfOverdue(p *process) {
	calls := p.scribe.history.calls
	if calls == nil {
		return
	}
	overdue, next := calls.Overdue(s.clock.now())
	if overdue {
		p.ring.wish(stub.KeyframeMark)
	}
	s.markDue = min(s.markDue, cmp.Or(next, never))
}

// retire ends the log of a dead process, and frees its slot.
func (s *Supervisor) retire(p *process) {
	ending, result := p.ending()
	s.endLog(p, ending, result)
	s.storeBundle()
	p.ring.erase()
	p.close()
	s.slots[p.slot] = nil
	s.tree.free(p.slot)
}

func (s *Supervisor) endLog(p *process, ending recording.Ending, result int64) {
	if p.isCopier {
		s.copierEnded(p)
		return
	}
	// Where each call has a copy, the original is not meant to come back.
	if reason := atomic.LoadUint32(&p.ring.header.Left); reason != stub.GapNone && (reason != stub.GapFrozen || !s.config.PerCall) {
		p.scribe.gap(describeGap(reason, 0), s.clock.now())
	}
	if calls := p.scribe.history.calls; calls != nil && ending == recording.Killed &&
		(result == 0 || result == int64(syscall.SIGKILL)) && s.oom.hasJustKilled() {
		calls.Starved()
	}
	p.scribe.finish(ending, result)
}

// awaitRecoveries lets the keyframes finish without which the last events could not be replayed.
func (s *Supervisor) awaitRecoveries() {
	for deadline := s.clock.now() + lastKeyframeWait; s.clock.now() < deadline; {
		bell := atomic.LoadUint32(&s.tree.shared.Doorbell)
		s.round()
		if !slices.ContainsFunc(s.processes, func(p *process) bool {
			return p.scribe.history.isRecovering() && p.scribe.history.keyframe.copied
		}) {
			return
		}
		sleep(&s.tree.shared.Doorbell, bell, drainInterval)
	}
}

// complete ends every log. Processes that outlive the command go on without being recorded.
func (s *Supervisor) complete() {
	s.files.wait()
	s.meetProcesses()
	s.openNow()
	s.round()
	s.hearWitness(true)
	for _, p := range s.processes {
		ending, result := s.lastEnding(p)
		p.head = p.ring.head()
		p.drain(s.tree)
		if errno := atomic.LoadUint32(&p.ring.header.Error); p.isRoot && errno != 0 && p.scribe.starts <= 1 && !p.scribe.hasRun {
			s.report.StartError = syscall.Errno(errno)
		}
		s.endLog(p, ending, result)
		p.close()
	}
	s.listPause(s.clock.now())
	s.files.wait()
	s.report.Err = s.closeArchive()
	s.files.close()
}

func (s *Supervisor) lastEnding(p *process) (recording.Ending, int64) {
	status := s.rootStatus.Load()
	switch {
	case !p.isRoot && p.scribe.exit == nil && !p.hasEnded():
		return recording.Detached, 0
	case !p.isRoot || status == nil:
		return p.ending()
	case status.Signaled():
		return recording.Killed, int64(status.Signal())
	default:
		return recording.Exited, int64(status.ExitStatus())
	}
}

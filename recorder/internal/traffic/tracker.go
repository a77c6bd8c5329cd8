// Package traffic finds invocations in what guests send and receive.
package traffic

import (
	"net/netip"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
)

type Point struct {
	Thread uint32
	Event  uint64
	Time   time.Duration
}

type Config struct {
	Function  string
	Recording uuid.UUID
	Started   time.Time
	Emit      func(*recording.Invocation)
	Objects   interface {
		Examine(objects.Exchange) objects.Verdict
	}
}

type Reference struct {
	Skip, Size int
	Name       string
	Offset     uint64
	Remaining  int64
}

type Tracker struct{}
type Process struct{}

func New(Config) *Tracker                      { return &Tracker{} }
func (t *Tracker) Process(log uint32) *Process { return &Process{} }
func (t *Tracker) Tick(now time.Duration)      {}
func (t *Tracker) Pending() bool               { return false }

func (p *Process) Accepted(at Point, fd int32)                                    {}
func (p *Process) Connected(at Point, fd int32, peer netip.AddrPort, name string) {}
func (p *Process) Duplicated(at Point, fd, copy int32)                            {}
func (p *Process) Closed(at Point, fd int32)                                      {}
func (p *Process) Received(at Point, fd int32, size int, data []byte) Reference   { return Reference{} }
func (p *Process) Sent(at Point, fd int32, size int, head, tail []byte)           {}
func (p *Process) HungUp(at Point, fd int32)                                      {}
func (p *Process) Printed(at Point, stream, size int, head []byte)                {}
func (p *Process) ThreadStarted(at Point, child uint32)                           {}
func (p *Process) ThreadEnded(at Point)                                           {}
func (p *Process) Spawned(at Point, childLog uint32)                              {}
func (p *Process) Executed(at Point, program string)                              {}
func (p *Process) Advanced(at Point)                                              {}
func (p *Process) Interrupted(at Point, reason string)                            {}
func (p *Process) Resumed(at Point)                                               {}
func (p *Process) Ended(at Point, ending recording.Ending, result int64)          {}
func (p *Process) Faulted(at Point, signal int)                                   {}

// Package parts names the pieces in which a recording is kept, so that package recording can write
// and read them without knowing whether they lie in a plain folder or in a sealed store.
//
// A log is a run of segments, and so is a keyframe. Events refer to packs and to files.
package parts

import (
	"errors"
	"io"
	"time"
)

const (
	// PackBits is how many low bits of an offset in the Pages source are a position within a pack.
	// Those above are the pack's number.
	PackBits = 22
	// MaxSize is the most that a segment or a pack holds.
	MaxSize = 1 << PackBits
)

// ErrNoKeyframe means that a keyframe was begun, and never completed.
var ErrNoKeyframe = errors.New("the keyframe was not completed")

// An Opening is the kind of a segment's first event, if that is one at which the state of a process
// becomes known or unknown. Such an event is never anywhere else in a segment. The values are stored.
type Opening uint8

// The openings.
const (
	Continues  Opening = 0
	AtStart    Opening = 1
	AtFork     Opening = 2
	AtKeyframe Opening = 3
	AtGap      Opening = 4
)

// A Segment describes a run of whole events. It holds nothing of the guest's data.
type Segment struct {
	Log      uint32
	Keyframe uint32 // if not 0, the events belong to this keyframe of Log, and are numbered within it

	First, Count uint64        // events are numbered from 1; numbers may be skipped before a gap
	Start, End   time.Duration // of the first and the last event
	Last         bool          // it completes its log or keyframe

	Opening  Opening
	Names    uint32   // the keyframe, if Opening is AtKeyframe
	Children []Child  // the processes that begin in it
	Packs    []uint64 // that its events refer to; they all belong to Log
	Files    []string // likewise, each as the 32 bytes of its SHA-256
}

// A Child is the event of a parent's log at which another log begins.
type Child struct {
	Log   uint32
	Event uint64
}

// Progress is how much of a recording is stored. A writer goes on from there.
type Progress struct {
	NextPack uint64
	Logs     map[uint32]LogProgress // of those that have begun; those that have ended may be left out
}

// LogProgress is how much of one log is stored.
type LogProgress struct {
	Events uint64 // the number of the last
	Time   time.Duration
	Ended  bool
}

// A Sink stores one recording. AddFile and HasFile may run beside any other call; nothing else may.
// It keeps no slice that it is given. After an error, what was not committed is lost: Drop the Sink
// and open another.
//
// A writer refers only to packs that were added or referred to since the last complete keyframe of
// their log began. So older ones can be deleted beside it.
type Sink interface {
	// Progress returns what was stored when the Sink was opened.
	Progress() Progress
	AddSegment(s *Segment, events []byte) error
	AddPack(log uint32, number uint64, data []byte) error
	// AddFile returns when the file with this SHA-256 is part of the recording for good. If the file
	// is needed, pack is called, perhaps more than once, to write it as a stream of frames. A common
	// file, such as a library, may be kept once for several recordings.
	AddFile(name string, common bool, pack func(io.Writer) error) error
	HasFile(name string) bool
	// Commit makes all that was added part of the recording, at once and in order. It need not wait
	// for the disk; a later call then gives the error.
	Commit() error
	// Close commits, marks the recording as complete, and waits for the disk.
	Close() error
	Drop()
}

// An Origin is the latest event of a log, not after a given one, at which a replay can begin.
type Origin struct {
	Event    uint64
	Opening  Opening // AtStart, AtFork or AtKeyframe
	Keyframe uint32  // AtKeyframe: it is complete
	// AtFork: the log, and its Child event, up to which the parent has to be replayed first.
	Parent      uint32
	ParentEvent uint64
}

// A Medium holds one recording. Its errors name what is missing or damaged, and the remedy.
// ReadPack and OpenFile are safe for concurrent use.
type Medium interface {
	// Logs lists the logs in ascending order.
	Logs() ([]uint32, error)
	// OpenLog begins at the segment that holds the given event, or at an earlier one.
	OpenLog(id uint32, event uint64) (Stream, error)
	// OpenKeyframe may give ErrNoKeyframe.
	OpenKeyframe(id uint32) (Stream, error)
	// Origin gives an error if a gap lies between the last such place and the event.
	Origin(log uint32, event uint64) (Origin, error)
	ReadPack(number uint64) ([]byte, error)
	// OpenFile returns the file with this SHA-256, as a stream of frames.
	OpenFile(name string) (io.ReadCloser, error)
	Close() error
}

// A Stream reads the segments of a log or a keyframe.
type Stream interface {
	// Next returns a segment's events, which are valid until the following call, and the number of
	// the first. That is 0 if it simply follows the last. After the last segment it gives io.EOF, and
	// where a recording is still being written, io.ErrUnexpectedEOF.
	Next() (first uint64, events []byte, err error)
	// Name says which part this is, for messages.
	Name() string
	Close() error
}

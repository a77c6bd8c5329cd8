// Package testimony is the stored form of what the kernel saw a function do.
//
// A log is written by the stub, which shares the guest's memory and can be lied to. A Testimony comes from
// the kernel, by a way that no guest can touch. Each commit of a witnessed recording has one, and together
// they cover its time without overlap. docs/audit-format.md has the bytes.
package testimony

import "time"

// A Testimony is what was seen in one period. Times count from the start of the recording.
type Testimony struct {
	From, Until time.Duration
	// Absent, unless it is empty, says why nothing could be seen.
	Absent string
	// Lost counts the sightings for which there was no room.
	Lost uint64
	// Key is that of the tallies. No guest knows it.
	Key       uint32
	Sightings []Sighting
}

// A Kind says what a Sighting is. The values are stored.
type Kind uint8

// The kinds, with the fields that each uses.
const (
	Exec      Kind = 1  // Subject is the program, Detail its first arguments, each ending in a zero, and Value the effective user
	Load      Kind = 2  // an Exec of the stub, which has loaded the program
	Connect   Kind = 3  // an attempt: Subject is an address and a port, and Value the protocol
	Datagram  Kind = 4  // likewise, on a socket that is not connected
	Accept    Kind = 5  // Subject is the peer's address, and Value the local port
	Open      Kind = 6  // for writing: Subject is the file, Detail the path that was given if that differs, and Value the flags
	Privilege Kind = 7  // Call has succeeded: Value is its first argument
	Tamper    Kind = 8  // Call has changed how system calls are intercepted, or tried to
	Bypass    Kind = 9  // Call was made from outside the stub, with the result Value
	Calls     Kind = 10 // Tally begins at Time. It replaces an earlier one with the same Time and Thread.
	Moved     Kind = 11 // the thread was moved out of the cgroup, and so out of sight

	lastKind = Moved
)

// ForeignCall is added to the number of a 32-bit call.
const ForeignCall = 1 << 16

// A Sighting is one thing that a thread did. Its text is as the guest chose it.
type Sighting struct {
	Kind Kind
	Time time.Duration
	// These are as the guest knows them. Parent is 0 for one outside its namespace.
	Process, Thread, Parent uint32

	Call            uint32
	Value           int64
	Subject, Detail string
	Tally           Tally
}

// MaxDetail is where a Detail is cut short. A Subject that was cut short begins with "...".
const MaxDetail = 511

// DamagedRing is the reason for a gap where the supervisor has found what no stub would write.
const DamagedRing = "the process damaged its ring"

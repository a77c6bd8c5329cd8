// Package chain defines what a store holds, and reads it.
//
// A recording is a chain of links. A link is one commit: it is signed, and names the hash of its
// predecessor and of each object that it adds. An object is a run of parts, each sealed alone, so that
// one can be moved without a key. Nothing is ever overwritten. Instead, a signed tombstone says which
// parts and links are gone, and which parts were replaced. Links and tombstones hold nothing of a
// guest's or a caller's data. docs/store-format.md has the bytes.
package chain

import (
	"encoding/hex"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
)

// A Hash is the SHA-256 of stored bytes.
type Hash [32]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// A FileName stands for a file's SHA-256, which would tell anyone whether a guessed file was read.
type FileName [16]byte

func (n FileName) String() string { return hex.EncodeToString(n[:]) }

// A Link is one commit. One without parts is a sign of life, or closes the recording.
type Link struct {
	Recording uuid.UUID
	Sequence  uint64 // from 0
	Previous  Hash   // zero in link 0
	Time      time.Time
	Header    *Header // in link 0 only, whose first part is the manifest
	Closed    bool    // no link follows
	FirstPart uint64  // how many parts earlier links have
	Parts     []Part

	// These describe the stored form. They are not part of it.
	Hash Hash
	Size int64
}

// A Header is what is known of a recording without a key.
type Header struct {
	Function string
	Started  time.Time // Manifest.Started, from which segments count their times
	Pinned   bool
	Origin   uuid.UUID // the recording that this is a copy of, if any
}

// A Kind says what a Part holds. The values are stored.
type Kind uint8

// The kinds of part, with the fields that each uses. All but files are compressed with zstd.
const (
	Manifest Kind = 1 // JSON
	Segment  Kind = 2 // Log, Segment
	Pack     Kind = 3 // Log, Pack
	File     Kind = 4 // File; a stream of frames, which is a whole object
	Catalog  Kind = 5 // Log, Summary
	Witness  Kind = 6 // From, Until; a testimony
)

// A Part is one sealed piece of a recording.
type Part struct {
	Number uint64 // within the recording, from 0
	Kind   Kind
	Log    uint32

	Segment *parts.Segment // each of its Files is the bytes of a FileName
	Pack    uint64
	File    FileName
	Summary []byte // an encoded catalog.Summary

	From, Until time.Duration // since Header.Started

	Object       Object
	Offset, Size int64 // within Object
}

// An Object is a stored run of parts.
type Object struct {
	Hash   Hash
	Size   int64
	Links  uint64 // how many the chain had before it was stored; its key says so, as a witness
	Common bool   // it is a file that recordings share
}

package recording

// Op says what an Effect does. The values are stored.
type Op uint8

// The operations, with the fields that each uses.
const (
	Write        Op = 1  // Addr gets Data
	Copy         Op = 2  // Addr gets Size bytes of Source, from Offset
	SetRegisters Op = 3  // the registers whose bits are set in Value get 8 bytes of Data each
	SetVectors   Op = 4  // the floating-point and vector state becomes Data
	Map          Op = 5  // Addr, Size show Source from Offset, with protection Value; Data is a path
	Unmap        Op = 6  // Addr, Size
	Protect      Op = 7  // Addr, Size get protection Value
	Remap        Op = 8  // the mapping at Addr, Size moves to address Offset and gets size Value
	Discard      Op = 9  // Addr, Size revert to their source, or to zeros
	Sent         Op = 10 // a check: the bytes at Addr, Size, which went to descriptor Offset, have digest Value
	Print        Op = 11 // the bytes at Addr, Size go to stream Value
	PrintData    Op = 12 // Data, which never was in memory, goes to stream Value
	Saw          Op = 13 // a note for readers: Addr held Data on arrival
	Remark       Op = 14 // a note for readers: Data is text; if Value is 1, some output is missing
	Release      Op = 15 // the Shared Source is about to lose its last mapping, and is zero from then on
	Keep         Op = 16 // the Shared Source gets the bytes at Addr, Size, from Offset on
	Received     Op = 17 // a note for readers: the bytes at Addr, Size came in on descriptor Offset
	Texts        Op = 18 // a note for debuggers: the File Source is an archive of source files, of rank Value
)

// An Effect is one change to a guest, or one check or note on it.
type Effect struct {
	Op     Op
	Addr   uint64
	Size   uint64
	Offset uint64
	Value  uint64
	Source Source
	Data   []byte
}

// The streams of Print and PrintData. The values are stored.
const (
	StreamStdout = 1 // the recorded command's
	StreamStderr = 2
	// StreamReply is the stdout of a process that was started for one call: the body of its response.
	StreamReply = 3
	// StreamCallStderr is the stderr of such a process, where that is not the recorded command's.
	StreamCallStderr = 4
	// StreamRequestHead is what such a process's variables say of its request, written as in HTTP.
	StreamRequestHead = 5
)

// PrivateView, in the Value of a Map of a Shared source, keeps writes to the mapping out of the source.
const PrivateView = 8

// SourceKind says where bytes outside a log are kept. The values are stored.
type SourceKind uint8

// The kinds of source.
const (
	Zeros  SourceKind = 0 // anonymous memory
	File   SourceKind = 1 // a file of the recording; Name is its SHA-256
	Pages  SourceKind = 2 // the recording's packs, which hold copies of memory and bulk input
	Shared SourceKind = 3 // memory, zero at first, that all of a process's mappings of Name share
	Object SourceKind = 4 // a version of an object in an S3 bucket; Name is its URL
)

// A Source names bytes that are stored outside a log.
type Source struct {
	Kind SourceKind
	Name string
}

// Registers are numbered as in the instruction set, from rax (0) to r15 (15). These follow them.
const (
	RIP          = 16
	RFLAGS       = 17
	FSBase       = 18
	GSBase       = 19
	NumRegisters = 20
)

// operandSet lists the fields that are stored for an operation, in the order of its bits.
type operandSet uint8

const (
	hasAddr operandSet = 1 << iota
	hasSize
	hasOffset
	hasValue
	hasSource
	hasData
)

var operands = [...]operandSet{
	Write:        hasAddr | hasData,
	Copy:         hasAddr | hasSize | hasOffset | hasSource,
	SetRegisters: hasValue | hasData,
	SetVectors:   hasData,
	Map:          hasAddr | hasSize | hasOffset | hasValue | hasSource | hasData,
	Unmap:        hasAddr | hasSize,
	Protect:      hasAddr | hasSize | hasValue,
	Remap:        hasAddr | hasSize | hasOffset | hasValue,
	Discard:      hasAddr | hasSize,
	Sent:         hasAddr | hasSize | hasOffset | hasValue,
	Print:        hasAddr | hasSize | hasValue,
	PrintData:    hasValue | hasData,
	Saw:          hasAddr | hasData,
	Remark:       hasValue | hasData,
	Release:      hasSource,
	Keep:         hasAddr | hasSize | hasOffset | hasSource,
	Received:     hasAddr | hasSize | hasOffset,
	Texts:        hasValue | hasSource,
}

func (op Op) valid() bool { return op != 0 && int(op) < len(operands) }

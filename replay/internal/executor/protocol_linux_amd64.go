// Code generated from protocol_defs.go. DO NOT EDIT.

package executor

type (
	command struct {
		Operation uint32
		Length    uint32
		Event     uint64
		Address   uint64
		Size      uint64
		Offset    uint64
		Value     uint64
	}
	report struct {
		Kind   uint32
		Length uint32
		Value  uint64
	}
	failure struct {
		Command   command
		Registers [20]uint64
		Fault     uint64
	}
	stop struct {
		Arrival   uint64
		Fault     uint64
		Registers [20]uint64
	}
)

const (
	channelFD     = 0x0
	filesFD       = 0x1
	sharedFD      = 0x2
	MaxThreads    = 0x4000
	writesThrough = 0x4
	maxData       = 0x40000
	registers     = 0x14
)

const (
	opConfine     = 0x0
	opGates       = 0x1
	opThread      = 0x2
	opRun         = 0x3
	opEnter       = 0x4
	opSteps       = 0x5
	opResult      = 0x6
	opRegisters   = 0x7
	opVectors     = 0x8
	opWrite       = 0x9
	opCopy        = 0xa
	opKeep        = 0xb
	opMap         = 0xc
	opUnmap       = 0xd
	opProtect     = 0xe
	opRemap       = 0xf
	opDiscard     = 0x10
	opCheck       = 0x11
	opPrint       = 0x12
	opEcho        = 0x13
	opFetch       = 0x14
	opFetchThread = 0x15
	opFork        = 0x16
	opSync        = 0x17
)

const (
	ArrivalCall    = 0x100
	ArrivalProbe   = 0x101
	ArrivalStep    = 0x102
	ArrivalTimeout = 0x103
)

const (
	reportOutput        = 0x0
	reportFetched       = 0x1
	reportSynced        = 0x2
	reportArrival       = 0x3
	reportOutputDiffers = 0x4
	reportError         = 0x5
)

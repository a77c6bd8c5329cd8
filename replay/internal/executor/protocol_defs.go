//go:build ignore

// The declarations of c/protocol.h that the replayer uses. go generate translates them.

package executor

// #include "protocol.h"
import "C"

type (
	command C.struct_command
	report  C.struct_report
	failure C.struct_failure
	stop    C.struct_stop
)

const (
	channelFD     = C.CHANNEL_FD
	filesFD       = C.FILES_FD
	sharedFD      = C.SHARED_FD
	MaxThreads    = C.MAX_THREADS
	writesThrough = C.WRITES_THROUGH
	maxData       = C.MAX_DATA
	registers     = C.REGISTERS
)

const (
	opConfine     = C.OP_CONFINE
	opGates       = C.OP_GATES
	opThread      = C.OP_THREAD
	opRun         = C.OP_RUN
	opEnter       = C.OP_ENTER
	opSteps       = C.OP_STEPS
	opResult      = C.OP_RESULT
	opRegisters   = C.OP_REGISTERS
	opVectors     = C.OP_VECTORS
	opWrite       = C.OP_WRITE
	opCopy        = C.OP_COPY
	opKeep        = C.OP_KEEP
	opMap         = C.OP_MAP
	opUnmap       = C.OP_UNMAP
	opProtect     = C.OP_PROTECT
	opRemap       = C.OP_REMAP
	opDiscard     = C.OP_DISCARD
	opCheck       = C.OP_CHECK
	opPrint       = C.OP_PRINT
	opEcho        = C.OP_ECHO
	opFetch       = C.OP_FETCH
	opFetchThread = C.OP_FETCH_THREAD
	opFork        = C.OP_FORK
	opSync        = C.OP_SYNC
)

const (
	ArrivalCall    = C.ARRIVAL_CALL
	ArrivalProbe   = C.ARRIVAL_PROBE
	ArrivalStep    = C.ARRIVAL_STEP
	ArrivalTimeout = C.ARRIVAL_TIMEOUT
)

const (
	reportOutput        = C.REPORT_OUTPUT
	reportFetched       = C.REPORT_FETCHED
	reportSynced        = C.REPORT_SYNCED
	reportArrival       = C.REPORT_ARRIVAL
	reportOutputDiffers = C.REPORT_OUTPUT_DIFFERS
	reportError         = C.REPORT_ERROR
)

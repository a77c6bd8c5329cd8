//go:build ignore

// The declarations of c/protocol.h that the supervisor uses. go generate translates them.

package stub

// #include "protocol.h"
import "C"

type (
	FileID       C.struct_file_id
	Slot         C.struct_slot
	CPUIDMask    C.struct_cpuid_mask
	Tree         C.struct_tree
	StreamFD     C.struct_stream_fd
	Outputs      C.struct_outputs
	Ring         C.struct_ring
	Record       C.struct_record
	EnterRecord  C.struct_record_enter
	ExitRecord   C.struct_record_exit
	ClockRecord  C.struct_record_clock
	StartRecord  C.struct_record_start
	EventRecord  C.struct_record_event
	EffectRecord C.struct_record_effect
	SocketRecord C.struct_record_socket
	Site         C.struct_site
	Lesson       C.struct_lesson
	Request      C.struct_request
	Reply        C.struct_reply
)

const (
	LaunchVariable = C.LAUNCH_VARIABLE
	SandboxSocket  = C.SANDBOX_SOCKET
)

const (
	RootSlot        = C.ROOT_SLOT
	Streams         = C.STREAMS
	MaxSlots        = C.MAX_SLOTS
	MaxCPUIDMasks   = C.MAX_CPUID_MASKS
	MaxStreamFDs    = C.MAX_STREAM_FDS
	MaxDetourCode   = C.MAX_DETOUR_CODE
	MaxProbeChoices = C.MAX_PROBE_CHOICES
	MaxLessons      = C.MAX_LESSONS
	MaxGrants       = C.MAX_GRANTS
	XSaveSize       = C.XSAVE_SIZE
	LessonsOffset   = C.LESSONS_OFFSET
	PlansOffset     = C.PLANS_OFFSET
	RingsOffset     = C.RINGS_OFFSET
	RingHeaderSize  = C.RING_HEADER_SIZE
	RingDataSize    = C.RING_DATA_SIZE
	RingStride      = C.RING_STRIDE
	MaxRecordData   = C.MAX_RECORD_DATA
)

const (
	SlotFree      = C.SLOT_FREE
	SlotClaimed   = C.SLOT_CLAIMED
	SlotInUse     = C.SLOT_IN_USE
	SlotAbandoned = C.SLOT_ABANDONED

	RoleCopier = C.ROLE_COPIER
)

const (
	KeyframeNow           = C.KEYFRAME_NOW
	KeyframeAfterResponse = C.KEYFRAME_AFTER_RESPONSE
	KeyframeInPlace       = C.KEYFRAME_IN_PLACE
	KeyframeForgetFiles   = C.KEYFRAME_FORGET_FILES
	KeyframeReap          = C.KEYFRAME_REAP
	KeyframeEndsGap       = C.KEYFRAME_ENDS_GAP
	KeyframePause         = C.KEYFRAME_PAUSE
	KeyframeMark          = C.KEYFRAME_MARK
)

const (
	RecordSkip        = C.RECORD_SKIP
	RecordThread      = C.RECORD_THREAD
	RecordEnter       = C.RECORD_ENTER
	RecordExit        = C.RECORD_EXIT
	RecordClock       = C.RECORD_CLOCK
	RecordStart       = C.RECORD_START
	RecordForked      = C.RECORD_FORKED
	RecordThreadStart = C.RECORD_THREAD_START
	RecordThreadEnd   = C.RECORD_THREAD_END
	RecordInstruction = C.RECORD_INSTRUCTION
	RecordFault       = C.RECORD_FAULT
	RecordSignal      = C.RECORD_SIGNAL
	RecordPreempt     = C.RECORD_PREEMPT
	RecordProbe       = C.RECORD_PROBE
	RecordStep        = C.RECORD_STEP
	RecordChild       = C.RECORD_CHILD
	RecordGap         = C.RECORD_GAP
	RecordKeyframe    = C.RECORD_KEYFRAME
	RecordState       = C.RECORD_STATE
	RecordStateEnd    = C.RECORD_STATE_END
	RecordOrigin      = C.RECORD_ORIGIN
	RecordRestored    = C.RECORD_RESTORED
	RecordWrite       = C.RECORD_WRITE
	RecordPages       = C.RECORD_PAGES
	RecordImageRead   = C.RECORD_IMAGE_READ
	RecordRegisters   = C.RECORD_REGISTERS
	RecordVectors     = C.RECORD_VECTORS
	RecordMap         = C.RECORD_MAP
	RecordMapFile     = C.RECORD_MAP_FILE
	RecordMapShared   = C.RECORD_MAP_SHARED
	RecordMapView     = C.RECORD_MAP_VIEW
	RecordRelease     = C.RECORD_RELEASE
	RecordUnmap       = C.RECORD_UNMAP
	RecordProtect     = C.RECORD_PROTECT
	RecordRemap       = C.RECORD_REMAP
	RecordDiscard     = C.RECORD_DISCARD
	RecordSent        = C.RECORD_SENT
	RecordCopyFile    = C.RECORD_COPY_FILE
	RecordKeep        = C.RECORD_KEEP
	RecordCopyKept    = C.RECORD_COPY_KEPT
	RecordTransmitted = C.RECORD_TRANSMITTED
	RecordReceived    = C.RECORD_RECEIVED
	RecordSkipped     = C.RECORD_SKIPPED
	RecordAccepted    = C.RECORD_ACCEPTED
	RecordConnected   = C.RECORD_CONNECTED
	RecordDuplicated  = C.RECORD_DUPLICATED
	RecordClosed      = C.RECORD_CLOSED
	RecordShutDown    = C.RECORD_SHUT_DOWN
	RecordHungUp      = C.RECORD_HUNG_UP
	RecordDrained     = C.RECORD_DRAINED
	RecordSpliced     = C.RECORD_SPLICED
	RecordWillPrint   = C.RECORD_WILL_PRINT
	RecordPrint       = C.RECORD_PRINT
	RecordPrintData   = C.RECORD_PRINT_DATA
	RecordPrintLost   = C.RECORD_PRINT_LOST
	RecordSaw         = C.RECORD_SAW
	RecordVariable    = C.RECORD_VARIABLE
	RecordCommanded   = C.RECORD_COMMANDED
	RecordLearned     = C.RECORD_LEARNED
	RecordCore        = C.RECORD_CORE
)

const (
	GapNone               = C.GAP_NONE
	GapRingFull           = C.GAP_RING_FULL
	GapNoAnswer           = C.GAP_NO_ANSWER
	GapParent             = C.GAP_PARENT
	GapCall               = C.GAP_CALL
	GapForeignCall        = C.GAP_FOREIGN_CALL
	GapUnreadableFile     = C.GAP_UNREADABLE_FILE
	GapLargeFile          = C.GAP_LARGE_FILE
	GapDeviceMapping      = C.GAP_DEVICE_MAPPING
	GapCannotPatch        = C.GAP_CANNOT_PATCH
	GapNoMemory           = C.GAP_NO_MEMORY
	GapNoDescriptor       = C.GAP_NO_DESCRIPTOR
	GapNoProc             = C.GAP_NO_PROC
	GapTooManyMappings    = C.GAP_TOO_MANY_MAPPINGS
	GapLargeSharing       = C.GAP_LARGE_SHARING
	GapLeaseLost          = C.GAP_LEASE_LOST
	GapSharedAddressSpace = C.GAP_SHARED_ADDRESS_SPACE
	GapPrivilegedProgram  = C.GAP_PRIVILEGED_PROGRAM
	GapForeignProgram     = C.GAP_FOREIGN_PROGRAM
	GapUnsupported        = C.GAP_UNSUPPORTED
	GapPaused             = C.GAP_PAUSED
	GapCrashLoop          = C.GAP_CRASH_LOOP
	GapFrozen             = C.GAP_FROZEN
)

const (
	RequestFile   = C.REQUEST_FILE
	RequestRead   = C.REQUEST_READ
	RequestLaunch = C.REQUEST_LAUNCH
	RequestJoin   = C.REQUEST_JOIN
	RequestWatch  = C.REQUEST_WATCH
	RequestProbe  = C.REQUEST_PROBE
)

const (
	SiteProbe   = C.SITE_PROBE
	SiteSyscall = C.SITE_SYSCALL
)

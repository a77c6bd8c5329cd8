// Code generated from protocol_defs.go. DO NOT EDIT.

package stub

type (
	FileID struct {
		Device uint64
		Inode  uint64
	}
	Slot struct {
		State    uint32
		Role     uint32
		Log      uint32
		Pid      uint32
		Frozen   uint32
		Ringless uint32
		Freezes  uint32
		Unused   uint32
		Notices  uint64
		Shares   [24]uint64
	}
	CPUIDMask struct {
		Leaf    uint32
		Subleaf uint32
		Reg     uint32
		Keep    uint32
	}
	Tree struct {
		Doorbell  uint32
		Idle      uint32
		Heartbeat uint32
		Closed    uint32
		Secret    [16]uint8
		Address   [32]uint8
		Paused    uint32
		Optional  uint32
		Cpu       uint32
		Masks     uint32
		Logs      uint32
		Planned   uint32
		Mask      [16]CPUIDMask
		Origin    uint64
		Order     uint64
		Printing  [64]uint32
		Lease     uint32
		Wanted    uint32
		Leases    uint32
		Renewals  uint32
		Processes uint32
		Reach     uint32
		Lessons   uint32
		Nested    uint32
		Unused    uint32
		Slot      [1024]Slot
	}
	StreamFD struct {
		Fd     uint32
		Stream uint32
	}
	Outputs struct {
		File [4]FileID
		Call uint64
	}
	Ring struct {
		Head     uint64
		Left     uint32
		Error    uint32
		Streams  uint32
		Inherits uint32
		Unused   [10]uint32
		Tail     uint64
		Drained  uint32
		Keyframe uint32
		Spare    [12]uint32
		Grant    [64]uint64
		Stream   [64]StreamFD
		Outputs  Outputs
	}
	Record struct {
		Type uint32
		Size uint32
	}
	EnterRecord struct {
		Header Record
		Ticks  uint64
		Digest uint32
		Number uint32
		Args   [6]uint64
	}
	ExitRecord struct {
		Header Record
		Ticks  uint64
		Result int64
		Waited uint64
	}
	ClockRecord struct {
		Header  Record
		Ticks   uint64
		Digest  uint32
		Clock   int32
		Address uint64
		Time    [16]uint8
	}
	StartRecord struct {
		Header   Record
		Ticks    uint64
		Pid      uint64
		Gate     uint64
		Probe    uint64
		Reserved uint64
		Size     uint64
	}
	EventRecord struct {
		Header  Record
		Ticks   uint64
		Digest  uint32
		Number  uint32
		Address uint64
	}
	EffectRecord struct {
		Header  Record
		Address uint64
		Size    uint64
		Offset  uint64
		Value   uint64
	}
	SocketRecord struct {
		Header   Record
		Ticks    uint64
		Fd       uint32
		Digest   uint32
		Address  uint64
		Size     uint64
		Position uint64
		Tail     [8]uint8
	}
	Site struct {
		Fixups uint64
		Offset uint32
		Kind   uint8
		Length uint8
		Back   uint8
		Covers uint8
		Size   uint8
		Unused [7]uint8
		Code   [48]uint8
	}
	Lesson struct {
		Digest [32]uint8
		Site   Site
	}
	Request struct {
		Secret [16]uint8
		Kind   uint32
		Offset uint32
		Digest [32]uint8
	}
	Reply struct {
		Refusal uint32
		Plan    uint32
		Sites   uint32
		Probes  uint32
		Digest  [32]uint8
		Probe   [2]Site
	}
)

const (
	LaunchVariable = "REPRISE_LAUNCH="
	SandboxSocket  = "/.reprise/socket"
)

const (
	RootSlot        = 0x0
	Streams         = 0x4
	MaxSlots        = 0x400
	MaxCPUIDMasks   = 0x10
	MaxStreamFDs    = 0x40
	MaxDetourCode   = 0x30
	MaxProbeChoices = 0x2
	MaxLessons      = 0x200
	MaxGrants       = 0x40
	XSaveSize       = 0xa80
	LessonsOffset   = 0x40000
	PlansOffset     = 0x50000
	RingsOffset     = 0x1000000
	RingHeaderSize  = 0x1000
	RingDataSize    = 0x200000
	RingStride      = 0x201000
	MaxRecordData   = 0x10000
)

const (
	SlotFree      = 0x0
	SlotClaimed   = 0x1
	SlotInUse     = 0x2
	SlotAbandoned = 0x3

	RoleCopier = 0x1
)

const (
	KeyframeNow           = 0x1
	KeyframeAfterResponse = 0x2
	KeyframeInPlace       = 0x4
	KeyframeForgetFiles   = 0x8
	KeyframeReap          = 0x10
	KeyframeEndsGap       = 0x20
	KeyframePause         = 0x40
	KeyframeMark          = 0x80
)

const (
	RecordSkip        = 0x0
	RecordThread      = 0x1
	RecordEnter       = 0x2
	RecordExit        = 0x3
	RecordClock       = 0x4
	RecordStart       = 0x5
	RecordForked      = 0x6
	RecordThreadStart = 0x7
	RecordThreadEnd   = 0x8
	RecordInstruction = 0x9
	RecordFault       = 0xa
	RecordSignal      = 0xb
	RecordPreempt     = 0xc
	RecordProbe       = 0xd
	RecordStep        = 0xe
	RecordChild       = 0xf
	RecordGap         = 0x10
	RecordKeyframe    = 0x11
	RecordState       = 0x12
	RecordStateEnd    = 0x13
	RecordOrigin      = 0x14
	RecordRestored    = 0x15
	RecordWrite       = 0x21
	RecordPages       = 0x22
	RecordImageRead   = 0x23
	RecordRegisters   = 0x24
	RecordVectors     = 0x25
	RecordMap         = 0x26
	RecordMapFile     = 0x27
	RecordMapShared   = 0x28
	RecordMapView     = 0x29
	RecordRelease     = 0x2a
	RecordUnmap       = 0x2b
	RecordProtect     = 0x2c
	RecordRemap       = 0x2d
	RecordDiscard     = 0x2e
	RecordSent        = 0x32
	RecordCopyFile    = 0x2f
	RecordKeep        = 0x30
	RecordCopyKept    = 0x31
	RecordTransmitted = 0x1e
	RecordReceived    = 0x1f
	RecordSkipped     = 0x20
	RecordAccepted    = 0x16
	RecordConnected   = 0x17
	RecordDuplicated  = 0x18
	RecordClosed      = 0x19
	RecordShutDown    = 0x1a
	RecordHungUp      = 0x1b
	RecordDrained     = 0x1d
	RecordSpliced     = 0x1c
	RecordWillPrint   = 0x33
	RecordPrint       = 0x34
	RecordPrintData   = 0x35
	RecordPrintLost   = 0x36
	RecordSaw         = 0x37
	RecordVariable    = 0x38
	RecordCommanded   = 0x39
	RecordLearned     = 0x3a
	RecordCore        = 0x3b
)

const (
	GapNone               = 0x0
	GapRingFull           = 0x1
	GapNoAnswer           = 0x2
	GapParent             = 0x3
	GapCall               = 0x4
	GapForeignCall        = 0x5
	GapUnreadableFile     = 0x6
	GapLargeFile          = 0x7
	GapDeviceMapping      = 0x8
	GapCannotPatch        = 0x9
	GapNoMemory           = 0xa
	GapNoDescriptor       = 0xb
	GapNoProc             = 0xc
	GapTooManyMappings    = 0xd
	GapLargeSharing       = 0xe
	GapLeaseLost          = 0xf
	GapSharedAddressSpace = 0x10
	GapPrivilegedProgram  = 0x11
	GapForeignProgram     = 0x12
	GapUnsupported        = 0x13
	GapPaused             = 0x14
	GapCrashLoop          = 0x15
	GapFrozen             = 0x16
)

const (
	RequestFile   = 0x0
	RequestRead   = 0x1
	RequestLaunch = 0x2
	RequestJoin   = 0x3
	RequestWatch  = 0x4
	RequestProbe  = 0x5
)

const (
	SiteProbe   = 0x0
	SiteSyscall = 0x1
)

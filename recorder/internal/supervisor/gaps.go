//go:build linux && amd64

package supervisor

import (
	"fmt"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

var gapReasons = map[uint32]string{
	stub.GapRingFull:           "the supervisor fell behind",
	stub.GapNoAnswer:           "the supervisor did not answer, or could not store a file",
	stub.GapParent:             "the process was forked during a gap",
	stub.GapForeignCall:        "the process made a 32-bit system call",
	stub.GapUnreadableFile:     "a program or a mapped file could not be read",
	stub.GapLargeFile:          "a mapped file is over the limit of 2 GiB",
	stub.GapDeviceMapping:      "the process has mapped a device",
	stub.GapCannotPatch:        "code could not be rewritten; `reprise doctor` may say why",
	stub.GapNoMemory:           "the recorder ran out of memory or address space",
	stub.GapNoDescriptor:       "the process had no descriptor left for the recorder to borrow",
	stub.GapNoProc:             "/proc/self/maps could not be read",
	stub.GapTooManyMappings:    "the process is over the limit of 65,536 mappings",
	stub.GapLargeSharing:       "the process shares too much writable memory with others to compare it at each turn",
	stub.GapLeaseLost:          "the process was stopped while others waited for its shared memory",
	stub.GapSharedAddressSpace: "a child that shared the process's memory ran on its own",
	stub.GapPrivilegedProgram:  "a set-user-ID or otherwise privileged program ran unrecorded",
	stub.GapForeignProgram:     "a program that is not for x86-64 Linux ran unrecorded",
	stub.GapUnsupported:        "the kernel or the CPU cannot record; `reprise doctor` says why",
	stub.GapPaused:             pausedReason,
	stub.GapFrozen:             "the server has not rejoined the recording after its snapshot was taken",
	stub.GapCrashLoop:          crashLoopReason,
}

func describeGap(reason uint32, detail uint64) string {
	if reason == stub.GapCall {
		call := syscalls.Name(uint32(detail))
		if selector := detail >> 32; selector != 0 {
			call += fmt.Sprintf(" %#x", selector)
		}
		return "the process called " + call + ", which cannot be recorded"
	}
	if text, ok := gapReasons[reason]; ok {
		return text
	}
	return errDamaged.Error()
}

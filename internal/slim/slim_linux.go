package slim

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram drops the pages of code and constants. Those that are needed come back from the page cache.
func unmapProgram() {
	self, _ := os.Executable()
	// A page that was changed, as by a debugger or by relocation, would lose the change.
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	var own bool
	for line := range strings.Lines(string(mappings)) {
		var from, to uintptr
		var permissions string
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "Anonymous:" {
			if own && fields[1] == "0" {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
			}
		} else if n, _ := fmt.Sscanf(line, "%x-%x %s", &from, &to, &permissions); n == 3 {
			start, end, own = from, to, !strings.Contains(permissions, "w") && strings.HasSuffix(line, " "+self+"\n")
		}
	}
}

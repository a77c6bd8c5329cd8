//go:build linux && amd64

package supervisor

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// findPeer asks the kernel about a connection from before a gap. An SDK may keep one for weeks, and
// without its peer all the objects that come through it would be copied.
func (s *Supervisor) findPeer(log uint32, fd int32) netip.AddrPort {
	for _, p := range s.processes {
		if p.id == log && !p.isCopier {
			return peerOf(p.pid, fd)
		}
	}
	return netip.AddrPort{}
}

func peerOf(pid int, fd int32) netip.AddrPort {
	const remoteField, inodeField = 2, 9
	link, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
	if err != nil {
		return netip.AddrPort{}
	}
	for _, protocol := range []string{"tcp", "tcp6"} {
		table, err := os.Open(fmt.Sprintf("/proc/%d/net/%s", pid, protocol))
		if err != nil {
			continue
		}
		defer table.Close()
		for lines := bufio.NewScanner(table); lines.Scan(); {
			if fields := strings.Fields(lines.Text()); len(fields) > inodeField && link == "socket:["+fields[inodeField]+"]" {
				return parseTableAddress(fields[remoteField])
			}
		}
	}
	return netip.AddrPort{}
}

// parseTableAddress reads what the kernel prints: an address as native words, and a port, in hexadecimal.
func parseTableAddress(text string) netip.AddrPort {
	words, digits, _ := strings.Cut(text, ":")
	var raw []byte
	for ; len(words) >= 8; words = words[8:] {
		word, _ := strconv.ParseUint(words[:8], 16, 32)
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(digits, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

package wire

import (
	"bytes"
	"encoding/binary"
	"net/netip"
)

// Linux's address families.
const (
	familyUnix = 1
	familyIPv4 = 2
	familyIPv6 = 10
)

// PeerOf names the address in a struct sockaddr: an IP address with its port, a path, or @ and an abstract
// name. For any other it returns "".
func PeerOf(b []byte) string {
	if len(b) < 3 {
		return ""
	}
	switch family := binary.LittleEndian.Uint16(b); {
	case family == familyIPv4 && len(b) >= 8:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), binary.BigEndian.Uint16(b[2:])).String()
	case family == familyIPv6 && len(b) >= 24:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])).Unmap(), binary.BigEndian.Uint16(b[2:])).String()
	case family == familyUnix && b[2] == 0:
		return "@" + string(bytes.TrimRight(b[3:], "\x00"))
	case family == familyUnix:
		path, _, _ := bytes.Cut(b[2:], []byte{0})
		return string(path)
	}
	return ""
}

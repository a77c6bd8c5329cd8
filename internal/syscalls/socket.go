package syscalls

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

const (
	afUnix    = 1
	afInet    = 2
	afInet6   = 10
	afNetlink = 16

	solIP     = 0
	solSocket = 1
	solTCP    = 6
	solIPv6   = 41
)

var (
	protocolsByFamily = map[int32]enum{afInet: ipProtocols, afInet6: ipProtocols, afNetlink: netlinkProtocols}
	optionsByLevel    = map[int32]enum{solIP: ipOptions, solSocket: socketOptions, solTCP: tcpOptions, solIPv6: ipv6Options}
)

func socketType(v uint64) string {
	const typeMask = 0xf
	return socketFlags.formatAfter(socketTypes.format(v&typeMask), v&^typeMask)
}

func sockaddr(b []byte) string {
	if len(b) < 2 {
		return ""
	}
	return "{sa_family=" + families.format(u16(b, 0)) + addressFields(b) + "}"
}

func addressFields(b []byte) string {
	switch family := u16(b, 0); {
	case len(b) == 2:
		return ""
	case family == afUnix && b[2] == 0: // An abstract name, which may hold NULs.
		return ", sun_path=@" + quote(b[3:])
	case family == afUnix:
		return ", sun_path=" + quote(untilNUL(b[2:]))
	case family == afInet && len(b) >= 8:
		return fmt.Sprintf(`, sin_port=htons(%d), sin_addr=inet_addr("%s")`,
			binary.BigEndian.Uint16(b[2:]), netip.AddrFrom4([4]byte(b[4:])))
	case family == afInet6 && len(b) >= 28:
		return fmt.Sprintf(`, sin6_port=htons(%d), sin6_flowinfo=htonl(%d), inet_pton(AF_INET6, "%s", &sin6_addr), sin6_scope_id=%d`,
			binary.BigEndian.Uint16(b[2:]), binary.BigEndian.Uint32(b[4:]), netip.AddrFrom16([16]byte(b[8:])), u32(b, 24))
	case family == afNetlink && len(b) >= 12:
		return fmt.Sprintf(", nl_pid=%d, nl_groups=%s", u32(b, 4), hex(u32(b, 8)))
	}
	return ", sa_data=" + quoteHead(b[2:], false)
}

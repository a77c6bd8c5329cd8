//go:build linux && amd64

package gdbserver

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
)

const (
	// maxPacket is what gdb is told that it may send, and ask for.
	maxPacket = 1 << 16
	interrupt = 0x03
)

// readPacket returns the next packet's data. It skips acknowledgements, and passes an interrupt on.
func readPacket(in *bufio.Reader, interrupted func()) (string, error) {
	var data []byte
	for inside := false; ; {
		switch b, err := in.ReadByte(); {
		case err != nil:
			return "", err
		case b == '$':
			inside, data = true, data[:0]
		case !inside && b == interrupt:
			interrupted()
		case !inside:
		case b == '#':
			_, err := in.Discard(2) // the checksum: the stream is reliable
			return string(data), err
		case len(data) == maxPacket:
			return "", fmt.Errorf("a packet is over the limit of %d bytes", maxPacket)
		default:
			data = append(data, b)
		}
	}
}

// frame returns a packet, with what has a meaning in packets escaped.
func frame(data string) []byte {
	packet, sum := []byte{'$'}, byte(0)
	for _, b := range []byte(data) {
		if strings.IndexByte("$#}*", b) >= 0 {
			packet, sum, b = append(packet, '}'), sum+'}', b^0x20
		}
		packet, sum = append(packet, b), sum+b
	}
	return fmt.Appendf(packet, "#%02x", sum)
}

// numbers reads the first of some hexadecimal ones that commas separate. Missing ones are 0.
func numbers(text string) (values [3]uint64) {
	text, _, _ = strings.Cut(text, ";")
	for i, field := range strings.SplitN(text, ",", len(values)) {
		values[i], _ = strconv.ParseUint(field, 16, 64)
	}
	return values
}

// part answers a qXfer for the offset and the length that its last argument gives.
func part(whole, arguments string) string {
	n := numbers(arguments[strings.LastIndexByte(arguments, ':')+1:])
	rest := whole[min(n[0], uint64(len(whole))):]
	if n[1] < uint64(len(rest)) {
		return "m" + rest[:n[1]]
	}
	return "l" + rest
}

package syscalls

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
)

// shownElements is how much of an array is shown.
const shownElements = 32

func u16(b []byte, offset int) uint64 { return uint64(binary.LittleEndian.Uint16(b[offset:])) }
func u32(b []byte, offset int) uint64 { return uint64(binary.LittleEndian.Uint32(b[offset:])) }
func u64(b []byte, offset int) uint64 { return binary.LittleEndian.Uint64(b[offset:]) }
func i64(b []byte, offset int) int64  { return int64(u64(b, offset)) }

// array prints the first elements in b, which may be only a part of the array.
func array(b []byte, size int, partial bool, element func([]byte) string) string {
	var elements []string
	for ; len(b) >= size && len(elements) < shownElements; b = b[size:] {
		elements = append(elements, element(b))
	}
	if partial || len(b) > 0 {
		elements = append(elements, "...")
	}
	return "[" + strings.Join(elements, ", ") + "]"
}

func ints(b []byte) string {
	return array(b, 4, false, func(b []byte) string { return decimal(u32(b, 0)) })
}

func longs(b []byte) string {
	return array(b, 8, false, func(b []byte) string { return fmt.Sprint(i64(b, 0)) })
}

func bitSet(b []byte) string {
	var members []string
	for i := range len(b) * 8 {
		if b[i/8]&(1<<(i%8)) == 0 {
			continue
		}
		if len(members) == shownElements {
			members = append(members, "...")
			break
		}
		members = append(members, fmt.Sprint(i))
	}
	return "[" + strings.Join(members, " ") + "]"
}

const timeSize = 16 // of both timespec and timeval

func timespec(b []byte) string { return fmt.Sprintf("{tv_sec=%d, tv_nsec=%d}", i64(b, 0), i64(b, 8)) }
func timeval(b []byte) string  { return fmt.Sprintf("{tv_sec=%d, tv_usec=%d}", i64(b, 0), i64(b, 8)) }

// times prints one time, or the pair that utimensat and its kin take.
func times(b []byte, time func([]byte) string) string {
	if len(b) == timeSize {
		return time(b)
	}
	return array(b, timeSize, false, time)
}

func interval(b []byte, time func([]byte) string) string {
	return fmt.Sprintf("{it_interval=%s, it_value=%s}", time(b), time(b[timeSize:]))
}

func fileMode(mode uint64) string {
	const typeMask, specialMask, permissionMask = 0o170000, 0o7000, 0o777
	kind := specialModes.formatAfter(fileTypes[int32(mode&typeMask)], mode&specialMask)
	return strings.TrimPrefix(kind+"|"+octal(mode&permissionMask), "|")
}

func stat(b []byte) string {
	return fmt.Sprintf("{st_mode=%s, st_size=%d, ...}", fileMode(u32(b, 24)), i64(b, 48))
}

func statx(b []byte) string {
	return fmt.Sprintf("{stx_mode=%s, stx_size=%d, ...}", fileMode(u16(b, 28)), u64(b, 40))
}

func flock(b []byte) string {
	return fmt.Sprintf("{l_type=%s, l_whence=%s, l_start=%d, l_len=%d}",
		lockTypes.format(u16(b, 0)), whences.format(u16(b, 2)), i64(b, 8), i64(b, 16))
}

func rlimit(b []byte) string {
	limit := func(v uint64) string {
		switch {
		case v == math.MaxUint64:
			return "RLIM64_INFINITY"
		case v > 1024 && v%1024 == 0:
			return fmt.Sprint(v/1024, "*1024")
		}
		return fmt.Sprint(v)
	}
	return fmt.Sprintf("{rlim_cur=%s, rlim_max=%s}", limit(u64(b, 0)), limit(u64(b, 8)))
}

func utsname(b []byte) string {
	const field = 65
	return fmt.Sprintf("{sysname=%s, nodename=%s, ...}", quote(untilNUL(b[:field])), quote(untilNUL(b[field:2*field])))
}

func winsize(b []byte) string {
	return fmt.Sprintf("{ws_row=%d, ws_col=%d, ws_xpixel=%d, ws_ypixel=%d}", u16(b, 0), u16(b, 2), u16(b, 4), u16(b, 6))
}

func epollEvent(b []byte) string {
	return fmt.Sprintf("{events=%s, data={u32=%d, u64=%d}}", epollEvents.format(u32(b, 0)), u32(b, 4), u64(b, 4))
}

const pollFDSize = 8

func pollFD(b []byte) string {
	return fmt.Sprintf("{fd=%s, events=%s}", decimal(u32(b, 0)), pollEvents.format(u16(b, 4)))
}

// readyFDs prints the pollfds on which something happened.
func readyFDs(b []byte) string {
	var ready []byte
	for entry := range slices.Chunk(b, pollFDSize) {
		if len(entry) == pollFDSize && u16(entry, 6) != 0 {
			ready = append(ready, entry...)
		}
	}
	return array(ready, pollFDSize, false, func(b []byte) string {
		return fmt.Sprintf("{fd=%s, revents=%s}", decimal(u32(b, 0)), pollEvents.format(u16(b, 6)))
	})
}

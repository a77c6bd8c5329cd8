package syscalls

import (
	"fmt"
	"strconv"
	"strings"
)

// An enum names the values of an int.
type enum map[int32]string

func (e enum) format(v uint64) string {
	if name, ok := e[int32(v)]; ok {
		return name
	}
	return decimal(v)
}

// A flagSet names the bits of an int, in printing order. A name for several
// bits comes before the names of its parts.
type flagSet []struct {
	bits uint32
	name string
}

func (s flagSet) format(v uint64) string { return s.formatOr(v, "0") }

// formatOr is format for a set that has a name for no flags at all.
func (s flagSet) formatOr(v uint64, none string) string {
	if text := s.formatAfter("", v); text != "" {
		return text
	}
	return none
}

// formatAfter appends the flags to the name of a field that shares their int.
func (s flagSet) formatAfter(field string, v uint64) string {
	var names []string
	if field != "" {
		names = append(names, field)
	}
	rest := uint32(v)
	for _, flag := range s {
		if rest&flag.bits == flag.bits {
			names = append(names, flag.name)
			rest &^= flag.bits
		}
	}
	if rest != 0 {
		names = append(names, hex(uint64(rest)))
	}
	return strings.Join(names, "|")
}

// decimal prints an int. The kernel ignores the upper half of its register.
func decimal(v uint64) string { return strconv.Itoa(int(int32(v))) }

func hex(v uint64) string {
	if v == 0 {
		return "0"
	}
	return "0x" + strconv.FormatUint(v, 16)
}

func octal(v uint64) string { return fmt.Sprintf("%#03o", uint16(v)) }

func pointer(v uint64) string {
	if v == 0 {
		return "NULL"
	}
	return hex(v)
}

package syscalls

import (
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

// valueFormats are the formats that need nothing but the value.
var valueFormats = map[table.Format]func(uint64) string{
	table.AsPointer:        pointer,
	table.AsInt:            decimal,
	table.AsUint:           func(v uint64) string { return strconv.FormatUint(uint64(uint32(v)), 10) },
	table.AsLong:           func(v uint64) string { return strconv.FormatInt(int64(v), 10) },
	table.AsSize:           func(v uint64) string { return strconv.FormatUint(v, 10) },
	table.AsHex:            func(v uint64) string { return hex(uint64(uint32(v))) },
	table.AsHexLong:        hex,
	table.AsMode:           octal,
	table.AsAccessFlags:    accessFlags.format,
	table.AsAccessMode:     func(v uint64) string { return permissions.formatOr(v, "F_OK") },
	table.AsAdvice:         advice.format,
	table.AsAtFlags:        atFlags.format,
	table.AsClock:          clocks.format,
	table.AsCloneFlags:     cloneMode,
	table.AsCreationMode:   octal,
	table.AsDirFD:          enum{-100: "AT_FDCWD"}.format,
	table.AsEpollFlags:     epollFlags.format,
	table.AsEpollOp:        epollOps.format,
	table.AsEventFDFlags:   eventFDFlags.format,
	table.AsFamily:         families.format,
	table.AsFDFlags:        fdFlags.format,
	table.AsFileFlags:      fileFlags.format,
	table.AsFutexOp:        futexOp,
	table.AsLockOp:         lockOps.format,
	table.AsMapFlags:       mapFlags.format,
	table.AsMessageFlags:   messageFlags.format,
	table.AsOpenFlags:      openFlags,
	table.AsProtection:     func(v uint64) string { return protections.formatOr(v, "PROT_NONE") },
	table.AsRandomFlags:    randomFlags.format,
	table.AsRemapFlags:     remapFlags.format,
	table.AsResource:       resources.format,
	table.AsShutdown:       shutdowns.format,
	table.AsSignal:         signalOrNumber,
	table.AsSigprocmaskHow: sigprocmaskHows.format,
	table.AsSocketFlags:    socketFlags.format,
	table.AsSocketLevel:    socketLevels.format,
	table.AsSocketType:     socketType,
	table.AsTimerFlags:     timerFlags.format,
	table.AsUnlinkFlags:    unlinkFlags.format,
	table.AsWaitOptions:    waitOptions.format,
	table.AsWhence:         whences.format,
}

// value prints an argument or a result without looking at memory.
func (p *printer) value(f table.Format, v uint64) string {
	switch f {
	case table.AsSelector:
		if p.variant != "" {
			return p.variant
		}
		return hex(uint64(uint32(v)))
	case table.AsProtocol:
		return protocolsByFamily[int32(p.Args[0])].format(v)
	case table.AsSocketOption:
		return optionsByLevel[int32(p.Args[1])].format(v)
	}
	return valueFormats[f](v)
}

func openFlags(v uint64) string {
	const accessMask = 3
	return fileFlags.formatAfter(accessModes.format(v&accessMask), v&^accessMask)
}

// cloneMode prints clone's flags, whose low byte is the child's exit signal.
func cloneMode(v uint64) string {
	const signalMask = 0xff
	if v&signalMask == 0 {
		return cloneFlags.format(v)
	}
	flags := cloneFlags.formatOr(v&^signalMask, "")
	return strings.TrimPrefix(flags+"|"+signalOrNumber(v&signalMask), "|")
}

const (
	futexPrivate  = 0x80
	futexRealtime = 0x100
)

func futexCommand(op uint32) string {
	return futexOps[int32(op&^(futexPrivate|futexRealtime))]
}

func futexOp(v uint64) string {
	name := futexCommand(uint32(v))
	if name == "" {
		return hex(uint64(uint32(v)))
	}
	if v&futexPrivate != 0 {
		name += "_PRIVATE"
	}
	if v&futexRealtime != 0 {
		name += "|FUTEX_CLOCK_REALTIME"
	}
	return name
}

func futexArity(op uint32) int {
	switch futexCommand(op) {
	case "FUTEX_UNLOCK_PI", "FUTEX_TRYLOCK_PI":
		return 2
	case "FUTEX_WAKE":
		return 3
	case "FUTEX_WAIT", "FUTEX_LOCK_PI", "FUTEX_LOCK_PI2":
		return 4
	}
	return 6
}

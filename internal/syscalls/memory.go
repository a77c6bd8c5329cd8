package syscalls

import (
	"math"
	"slices"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

// isSocklen reports whether argument i points to the length of a buffer.
func (p *printer) isSocklen(i int) bool {
	return slices.ContainsFunc(p.spec.Args, func(a table.Arg) bool {
		return a.Kind == table.OutSocklen && int(a.Count) == i
	})
}

// pointee prints what argument i points to, or nothing if that is not known.
func (p *printer) pointee(i int) string {
	arg := p.spec.Args[i]
	if p.Args[i] == 0 {
		return ""
	}
	if p.isSocklen(i) {
		if length := p.read(p.After, i); len(length) >= 4 {
			return ints(length[:4])
		}
		return ""
	}
	source := p.Before
	if arg.Kind.Writes() && arg.Kind != table.SendMmsg && arg.Updated == "" {
		source = p.After
	}
	b := p.read(source, i)
	if len(b) == 0 && p.extent(i) != 0 {
		return ""
	}
	return p.decode(i, b)
}

// read returns the bytes that source has for argument i, and none beyond it.
func (p *printer) read(source func(uint64) []byte, i int) []byte {
	if source == nil || p.Args[i] == 0 {
		return nil
	}
	b := source(p.Args[i])
	return b[:min(uint64(len(b)), p.extent(i))]
}

const unknownExtent = math.MaxUint64

// extent returns the size in bytes of what argument i points to.
func (p *printer) extent(i int) uint64 {
	arg := p.spec.Args[i]
	count := p.Args[arg.Count]
	if p.spec.Args[arg.Count].Format != table.AsSize {
		count = uint64(uint32(count))
	}
	count = min(count, math.MaxUint32) // Multiplying it must not overflow.
	succeeded := p.Returned && p.Result >= 0

	switch arg.Kind {
	case table.In, table.Out, table.Sigmask:
		return uint64(arg.Size)
	case table.InSized, table.Send:
		return count
	case table.OutArray:
		return count * uint64(arg.Size)
	case table.OutBits:
		return (count + 7) / 8
	case table.OutResult:
		if succeeded {
			return min(count, uint64(p.Result)) * uint64(arg.Size)
		}
	case table.ReceiveIOV, table.ReceiveMsg:
		if succeeded {
			return uint64(p.Result)
		}
	case table.OutSocklen:
		if length := p.read(p.After, int(arg.Count)); len(length) >= 4 {
			return u32(length, 0)
		}
	}
	return unknownExtent
}

// structFormats print one element. They get at least as many bytes as the
// table gives for its size.
var structFormats = map[table.Format]func([]byte) string{
	table.AsFlock:      flock,
	table.AsItimerspec: func(b []byte) string { return interval(b, timespec) },
	table.AsItimerval:  func(b []byte) string { return interval(b, timeval) },
	table.AsRlimit:     rlimit,
	table.AsSigaction:  sigaction,
	table.AsStack:      stack,
	table.AsStat:       stat,
	table.AsStatx:      statx,
	table.AsUtsname:    utsname,
	table.AsWaitStatus: waitStatus,
	table.AsWinsize:    winsize,
}

// decode prints the bytes of argument i, or nothing if they are too few or
// their layout is not worth printing.
func (p *printer) decode(i int, b []byte) string {
	arg := p.spec.Args[i]
	if len(b) < int(arg.Size) && p.extent(i) != 0 {
		return ""
	}
	// An array may be known only in part.
	partial := p.extent(i) != unknownExtent && uint64(len(b)) < p.extent(i)

	switch arg.Format {
	case table.AsData:
		return quoteHead(b, partial)
	case table.AsText:
		return quoteHead(untilNUL(b), false)
	case table.AsPath, table.AsName:
		return quote(untilNUL(b))
	case table.AsVector:
		return "[" + quoteHead(b, p.dataContinues(arg, b)) + "]"
	case table.AsMessage:
		return "{msg_iov=[" + quoteHead(b, p.dataContinues(arg, b)) + "], ...}"
	case table.AsSockaddr:
		return sockaddr(b)
	case table.AsOptionValue:
		if len(b) == 4 && !partial {
			return ints(b)
		}
		return quoteHead(b, partial)
	case table.AsInts:
		return ints(b)
	case table.AsLongs:
		return longs(b)
	case table.AsFDSet:
		return bitSet(b)
	case table.AsSigset:
		return sigset(b)
	case table.AsPollFD:
		return array(b, pollFDSize, partial, pollFD)
	case table.AsEpollEvent:
		if arg.Kind.Counted() {
			return array(b, int(arg.Size), partial, epollEvent)
		}
		return epollEvent(b)
	case table.AsTimespec:
		return times(b, timespec)
	case table.AsTimeval:
		return times(b, timeval)
	}
	if format, ok := structFormats[arg.Format]; ok {
		return format(b)
	}
	return ""
}

// dataContinues reports whether scattered data goes on after its head. Only
// the result can tell, as the lengths of the pieces are not noted.
func (p *printer) dataContinues(arg table.Arg, head []byte) bool {
	countsBytes := p.Returned && arg.Kind != table.SendMmsg && arg.Kind != table.ReceiveMmsg
	if countsBytes && p.Result >= int64(len(head)) {
		return p.Result > int64(len(head))
	}
	return len(head) >= headBytes
}

//go:build linux && amd64

package diversion

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	wakeUpSum  = crc32.Checksum([]byte{1, 0, 0, 0, 0, 0, 0, 0}, castagnoli)
)

// Offsets in a msghdr.
const messageVectors, messageCount, messageSize = 16, 24, 56

func (c *recordedCall) isWakeUp() bool {
	return c.number == unix.SYS_WRITE && c.args[2] == 8 &&
		slices.ContainsFunc(c.effects, func(f recording.Effect) bool { return f.Op == recording.Sent && uint32(f.Value) == wakeUpSum })
}

func (c *recordedCall) sends() bool {
	return slices.ContainsFunc(c.effects, func(f recording.Effect) bool { return f.Op == recording.Sent }) && !c.isWakeUp()
}

// hasPathsOf reports whether a thread's call names the files that this one did.
func (c *recordedCall) hasPathsOf(d *Diversion, t *Thread) bool {
	for _, f := range c.effects {
		if i := slices.Index(c.args[:], f.Addr); f.Op == recording.Saw && i >= 0 && bytes.HasPrefix(f.Data, []byte("/")) && !c.sends() {
			path, _, _ := bytes.Cut(f.Data, []byte{0})
			return d.Memory.CString(t.Arg(i), len(path)+1) == string(path)
		}
	}
	return true
}

// buffers returns where a thread's call has its data, if it gives that as a list.
func buffers(d *Diversion, t *Thread) (all []executor.Range, listed bool) {
	list, count := t.Arg(1), t.Arg(2)
	switch t.Number() {
	case unix.SYS_SENDMSG, unix.SYS_RECVMSG:
		list, count = d.Memory.Uint64(list+messageVectors), d.Memory.Uint64(list+messageCount)
	case unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_PREADV, unix.SYS_PWRITEV, unix.SYS_PREADV2, unix.SYS_PWRITEV2:
	default:
		return []executor.Range{{Addr: list, Size: count}}, false
	}
	for i := range min(count, 1024) {
		all = append(all, executor.Range{Addr: d.Memory.Uint64(list + 16*i), Size: d.Memory.Uint64(list + 16*i + 8)})
	}
	return all, true
}

// take removes some bytes from the front of a list of buffers, and returns them.
func take(all *[]executor.Range, size uint64) (taken []executor.Range) {
	for ; len(*all) > 0 && size > 0; *all = (*all)[1:] {
		first := &(*all)[0]
		part := executor.Range{Addr: first.Addr, Size: min(first.Size, size)}
		if taken, size = append(taken, part), size-part.Size; part.Size < first.Size {
			first.Addr, first.Size = first.Addr+part.Size, first.Size-part.Size
			break
		}
	}
	return taken
}

// sentAlike reports whether a thread's call sends the bytes that this one did.
func (c *recordedCall) sentAlike(d *Diversion, t *Thread) bool {
	if c.number == unix.SYS_SENDMMSG {
		return true // a name server's queries, whose answers are checked by whoever asked
	}
	data, listed := buffers(d, t)
	for _, f := range c.effects {
		if f.Op != recording.Sent {
			continue
		}
		sum := uint32(0)
		for _, part := range take(&data, f.Size) {
			sum = crc32.Update(sum, castagnoli, d.Memory.Bytes(part.Addr, int(min(part.Size, 1<<30))))
		}
		if sum != uint32(f.Value) || !listed && t.Arg(2) != c.args[2] {
			return false
		}
	}
	return true
}

// answer gives a thread a recorded call's result, and what that wrote, at the thread's own addresses.
func (s *Script) answer(d *Diversion, t *Thread, c *recordedCall) error {
	defer t.Answer(c.result)
	defer d.Memory.Forget()
	data, listed := buffers(d, t)
	var patched []recording.Effect // a patch of the recorder's may come before the call's own effects, or after
	for _, f := range c.effects {
		size := max(f.Size, uint64(len(f.Data)))
		if len(s.forwarded) > 0 && f.Op == recording.Write {
			if data := s.forwarded[crc32.Checksum(f.Data, castagnoli)]; len(data) == len(f.Data) {
				f.Data = data
			}
		}
		var places []executor.Range
		switch inHeader := c.number == unix.SYS_RECVMSG && f.Addr-c.args[1] < messageSize; {
		case c.number == unix.SYS_MMAP: // of a file, which goes where it went
			if f.Op != recording.Saw && f.Addr-uint64(c.result) < c.args[1] {
				if err := d.Guest.Apply(t.ID, f); err != nil {
					return err
				}
			}
		case f.Op == recording.Map, f.Op == recording.Protect:
			patched = append(patched, f)
		case slices.ContainsFunc(patched, func(code recording.Effect) bool { return f.Addr-code.Addr < code.Size }):
		case f.Op != recording.Write && f.Op != recording.Copy:
		case listed && !inHeader && (c.number != unix.SYS_RECVMSG || size == uint64(c.result)):
			places = take(&data, size)
		case listed && !inHeader: // the sender's address
			places = []executor.Range{{Addr: d.Memory.Uint64(t.Arg(1)), Size: min(size, uint64(d.Memory.Uint32(t.Arg(1)+8)))}}
		default:
			places = []executor.Range{{Addr: c.relocate(t, f.Addr), Size: size}}
		}
		if err := d.scatter(t, f, places); err != nil {
			return err
		}
	}
	return nil
}

// relocate moves an address along with the nearest argument below it. It returns 0 if there is none.
func (c *recordedCall) relocate(t *Thread, addr uint64) (moved uint64) {
	distance := uint64(1 << 31)
	for i, arg := range c.args[:max(syscalls.Arity(c.number), 1)] {
		if addr-arg < distance && arg >= 1<<16 {
			distance, moved = addr-arg, t.Arg(i)+addr-arg
		}
	}
	return moved
}

func (d *Diversion) scatter(t *Thread, f recording.Effect, places []executor.Range) error {
	for _, place := range places {
		part := f
		if part.Addr = place.Addr; f.Op == recording.Write {
			part.Data, f.Data = f.Data[:place.Size], f.Data[place.Size:]
		} else {
			part.Size, f.Offset = place.Size, f.Offset+place.Size
		}
		if !d.allows(place.Addr, place.Size, unix.PROT_WRITE) {
			continue
		} else if err := d.Guest.Apply(t.ID, part); err != nil {
			return err
		}
	}
	return nil
}

// Receives reports whether the answer to a thread's call will come from a socket.
func (s *Script) Receives(d *Diversion, t *Thread) bool {
	i, ok := s.counterpart(d, t)
	return ok && slices.ContainsFunc(s.calls[i].effects, func(f recording.Effect) bool { return f.Op == recording.Received })
}

//go:build linux && amd64

package supervisor

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recorder/internal/traffic"
	"github.com/reprise-faas/reprise/recording"
)

// maxTransfer is the kernel's limit for one call.
const maxTransfer = 1 << 31

// point is that of the open event.
func (s *scribe) point() traffic.Point { return s.history.point(s.thread, s.time) }

func (s *scribe) socket(kind uint32, r *stub.SocketRecord, data []byte) error {
	if r.Size > maxTransfer {
		return errDamaged
	}
	calls, fd := s.history.calls, int32(r.Fd)
	s.time = s.clock.at(r.Ticks)
	s.settleTextsAhead()
	s.makeRoom()
	switch kind {
	case stub.RecordReceived:
		if uint64(len(data)) != r.Size {
			return errDamaged
		}
		s.received(r, data)
	case stub.RecordSkipped:
		s.received(r, nil)
	case stub.RecordTransmitted:
		f := s.addPlain(recording.Sent, r.Address, nil)
		f.Size, f.Offset, f.Value = r.Size, uint64(r.Fd), uint64(r.Digest)
		var tail []byte
		if uint64(len(data)) < r.Size {
			s.tail = r.Tail
			tail = s.tail[:]
		}
		calls.Sent(s.point(), fd, int(r.Size), data[:min(uint64(len(data)), r.Size)], tail)
	case stub.RecordSpliced:
		calls.Sent(s.point(), fd, int(r.Size), nil, nil)
	case stub.RecordDrained:
		calls.Received(s.point(), fd, int(r.Size), nil)
	case stub.RecordAccepted:
		calls.Accepted(s.point(), fd)
	case stub.RecordConnected:
		peer, name := parseAddress(data)
		calls.Connected(s.point(), fd, peer, name)
	case stub.RecordDuplicated:
		calls.Duplicated(s.point(), fd, int32(r.Size))
	case stub.RecordClosed:
		calls.Closed(s.point(), fd)
	case stub.RecordShutDown:
		calls.ShutDown(s.point(), fd)
	case stub.RecordHungUp:
		calls.HungUp(s.point(), fd)
	}
	return nil
}

// received logs input, of which some or all may be an object's. All of it goes into the open event,
// since the tracker is told that.
func (s *scribe) received(r *stub.SocketRecord, data []byte) {
	object := s.history.calls.Received(s.point(), int32(r.Fd), int(r.Size), data)
	switch {
	case data == nil && object.Size != int(r.Size):
		s.gap("the bytes of an object were left out, and turned out to be needed", s.time)
		return
	case object.Size == 0:
		s.addInput(r.Address, data)
	default:
		s.addObject(r, data, object)
	}
	f := s.addHere(recording.Received, r.Address, nil)
	f.Size, f.Offset = r.Size, uint64(r.Fd)
}

func (s *scribe) addObject(r *stub.SocketRecord, data []byte, object traffic.Reference) {
	end := object.Skip + object.Size
	if data != nil {
		s.addInput(r.Address, data[:object.Skip])
		s.addInput(r.Address+uint64(end), data[end:])
	}
	f := s.addHere(recording.Copy, r.Address+uint64(object.Skip), nil)
	f.Size, f.Offset = uint64(object.Size), object.Offset
	f.Source = recording.Source{Kind: recording.Object, Name: object.Name}
	s.size += len(object.Name)
	s.history.pace.countObject(object.Size, object.Offset+uint64(object.Size))
	if r.Position != 0 && data != nil && object.Remaining > 0 {
		s.history.process.ring.grant(r.Fd, r.Position+uint64(end)+uint64(object.Remaining))
	}
}

// parseAddress reads a struct sockaddr.
func parseAddress(b []byte) (peer netip.AddrPort, name string) {
	if len(b) < 2 {
		return peer, ""
	}
	switch family := binary.LittleEndian.Uint16(b); {
	case family == unix.AF_INET && len(b) >= 8:
		peer = netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), binary.BigEndian.Uint16(b[2:]))
	case family == unix.AF_INET6 && len(b) >= 24:
		peer = netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])).Unmap(), binary.BigEndian.Uint16(b[2:]))
	case family == unix.AF_UNIX && len(b) > 2 && b[2] == 0:
		return peer, "@" + string(bytes.TrimRight(b[3:], "\x00"))
	case family == unix.AF_UNIX:
		path, _, _ := bytes.Cut(b[2:], []byte{0})
		return peer, string(path)
	default:
		return peer, ""
	}
	return peer, peer.String()
}

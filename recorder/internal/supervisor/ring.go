//go:build linux && amd64

package supervisor

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

// batchSize bounds what is read before the stub gets the room back.
const batchSize = stub.RingDataSize / 4

var errDamaged = errors.New(testimony.DamagedRing)

// ring is the reading end of one process's ring.
type ring struct {
	mapping []byte
	header  *stub.Ring
	data    []byte
	tail    uint64 // the header's copy is only for the stub to read
}

func (t *Tree) mapRing(slot int) (*ring, error) {
	b, err := t.mmap(slotOffset(slot), stub.RingStride)
	if err != nil {
		return nil, err
	}
	r := &ring{mapping: b, header: (*stub.Ring)(unsafe.Pointer(&b[0])), data: b[stub.RingHeaderSize:]}
	r.tail = atomic.LoadUint64(&r.header.Tail) &^ 7
	return r, nil
}

func (r *ring) head() uint64 { return atomic.LoadUint64(&r.header.Head) &^ 7 }

// read passes a batch of the records before head to visit. They stay in place until release, though
// a hostile guest can still change them. After an error it skips to head.
func (r *ring) read(head uint64, visit func(kind uint32, record []byte) error) (err error) {
	if head-r.tail > stub.RingDataSize {
		err = errDamaged
	}
	for start := r.tail; err == nil && r.tail != head && r.tail-start < batchSize; {
		rest := r.data[r.tail%stub.RingDataSize:]
		header := *(*stub.Record)(unsafe.Pointer(&rest[0]))
		padded := (uint64(header.Size) + 7) &^ 7
		if padded == 0 || padded > min(uint64(len(rest)), head-r.tail) {
			err = errDamaged
			break
		}
		r.tail += padded
		if header.Type != stub.RecordSkip {
			err = visit(header.Type, rest[:header.Size])
		}
	}
	if err != nil {
		r.tail = head
	}
	return err
}

func (r *ring) release() {
	atomic.StoreUint64(&r.header.Tail, r.tail)
	atomic.AddUint32(&r.header.Drained, 1)
	wake(&r.header.Drained)
}

func (r *ring) wish(keyframe uint32) { atomic.OrUint32(&r.header.Keyframe, keyframe) }

func (r *ring) withdrawWish() {
	atomic.AndUint32(&r.header.Keyframe, stub.KeyframeReap|stub.KeyframeMark)
}

// grant lets the stub leave a descriptor's input out of the ring, up to a position.
func (r *ring) grant(fd uint32, position uint64) {
	atomic.StoreUint64(&r.header.Grant[fd%stub.MaxGrants], position)
}

func (r *ring) revokeGrants() {
	for fd := range uint32(stub.MaxGrants) {
		r.grant(fd, 0)
	}
}

// erase frees the ring's memory, which leaves it zeroed for the next process.
func (r *ring) erase() {
	if unix.Madvise(r.mapping, unix.MADV_REMOVE) != nil {
		*r.header = stub.Ring{}
	}
}

func (r *ring) unmap() error { return unix.Munmap(r.mapping) }

// split returns a copy of a record's fixed part, and the data after it.
func split[T any](record []byte) (fixed T, data []byte, err error) {
	size := int(unsafe.Sizeof(fixed))
	if len(record) < size || len(record) > size+stub.MaxRecordData {
		return fixed, nil, errDamaged
	}
	return *(*T)(unsafe.Pointer(&record[0])), record[size:], nil
}

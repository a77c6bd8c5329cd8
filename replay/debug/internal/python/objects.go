//go:build linux && amd64

package python

import (
	"encoding/binary"
	"math/big"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A reader reads objects from the memory of the replay, or of a diversion.
type reader struct {
	*Program
	*timeline.Memory
}

func (p *Program) reader(m *timeline.Memory) reader { return reader{p, m} }

type named struct {
	name   string
	object uint64
}

func (r reader) flags(object uint64) uint64 { return r.Uint64(r.Uint64(object+objectType) + typeFlags) }

func (r reader) typeName(object uint64) string { return r.nameOfType(r.Uint64(object + objectType)) }

func (r reader) nameOfType(kind uint64) string { return r.CString(r.Uint64(kind+typeName), 128) }

// text returns the start of a str, and whether that is all of it.
func (r reader) text(object uint64) (text string, whole bool) {
	if r.flags(object)&flagText == 0 {
		return "", true
	}
	const compact, ascii, most = 1 << 5, 1 << 6, 4 * program.MaxText
	state, length := r.Uint8(object+textState), r.Uint64(object+objectSize)
	width, data := int(state>>2&7), object+r.textsSize
	if state&compact == 0 {
		data = r.Uint64(data)
	} else if state&ascii != 0 {
		data = object + r.asciiSize
	}
	var b strings.Builder
	for raw := r.Bytes(data, int(min(length, most))*width); len(raw) > 0; raw = raw[width:] {
		var unit [8]byte
		copy(unit[:], raw[:width])
		b.WriteRune(rune(binary.LittleEndian.Uint32(unit[:])))
	}
	return b.String(), length <= most
}

// integer returns nil for one with thousands of digits.
func (r reader) integer(object uint64) *big.Int {
	const digits, digitBits, most = 24, 30, 128
	count := int64(r.Uint64(object + objectSize))
	negative := count < 0
	if r.minor >= 12 {
		count, negative = count>>3, count&3 == 2
	}
	if count = max(count, -count); count > most {
		return nil
	}
	value := new(big.Int)
	for i := count - 1; i >= 0; i-- {
		value.Lsh(value, digitBits).Or(value, big.NewInt(int64(r.Uint32(object+digits+4*uint64(i)))))
	}
	if negative {
		value.Neg(value)
	}
	return value
}

// items returns the first of a list or a tuple.
func (r reader) items(object uint64, most int) (items []uint64) {
	array := object + sequenceItems
	if r.flags(object)&flagList != 0 {
		array = r.Uint64(array)
	}
	for i := range min(r.Uint64(object+objectSize), uint64(most)) {
		items = append(items, r.Uint64(array+8*i))
	}
	return items
}

// maxSlots bounds the search of a hash table.
const maxSlots = 1 << 20

func (r reader) members(set uint64, most int) (members []uint64) {
	const entrySize, deleted = 16, ^uint64(0)
	for i, table := uint64(0), r.Uint64(set+setTable); i <= min(r.Uint64(set+setMask), maxSlots) && len(members) < most; i++ {
		if key := r.Uint64(table + entrySize*i); key != 0 && r.Uint64(table+entrySize*i+8) != deleted {
			members = append(members, key)
		}
	}
	return members
}

type entry struct{ key, value uint64 }

func (r reader) entries(dict uint64, most int) []entry {
	values := r.Uint64(dict + dictValues)
	if values != 0 && r.minor >= 13 {
		values += 8
	}
	return r.pair(r.Uint64(dict+dictKeys), values, most)
}

// pair reads a table of keys, whose values lie apart if those are given.
func (r reader) pair(keys, values uint64, most int) (entries []entry) {
	at, size := keys+keysIndices+1<<r.Uint8(keys+keysIndexBytes), uint64(16)
	if r.Uint8(keys+keysKind) == 0 { // the keys are not all strings, and each has its hash before it
		at, size = at+8, 24
	}
	for i := uint64(0); i < min(r.Uint64(keys+keysEntries), maxSlots) && len(entries) < most; i++ {
		e := entry{r.Uint64(at + size*i), r.Uint64(at + size*i + 8)}
		if values != 0 {
			e.value = r.Uint64(values + 8*i)
		}
		if e.key != 0 && e.value != 0 {
			entries = append(entries, e)
		}
	}
	return entries
}

// namespace returns the variables in a dict, without those that Python puts there.
func (r reader) namespace(dict uint64) []named {
	if r.flags(dict)&flagDict == 0 {
		return nil
	}
	return r.byName(r.entries(dict, program.MaxParts))
}

func (r reader) byName(entries []entry) (all []named) {
	for _, e := range entries {
		if name, _ := r.text(e.key); name != "" && !strings.HasPrefix(name, "__") {
			all = append(all, named{name, e.value})
		}
	}
	return all
}

// attributes returns an instance's own, from its slots and its dict.
func (r reader) attributes(object uint64) (all []named) {
	kind := r.Uint64(object + objectType)
	for class, depth := kind, 0; r.Uint64(class+typeFlags)&flagHeapType != 0 && depth < 32; class, depth = r.Uint64(class+typeBase), depth+1 {
		for m := r.Uint64(class + typeMembers); r.Uint64(m) != 0 && len(all) < program.MaxParts; m += memberSize {
			if value := r.Uint64(object + r.Uint64(m+memberOffset)); r.Uint32(m+memberType) == memberIsObject && value != 0 {
				all = append(all, named{r.CString(r.Uint64(m), 128), value})
			}
		}
	}
	dict, values := r.instanceDict(object, kind)
	if values != 0 {
		return append(all, r.byName(r.pair(r.Uint64(kind+r.typeCachedKeys), values, program.MaxParts))...)
	}
	return append(all, r.namespace(dict)...)
}

// instanceDict returns a dict, or else values whose keys the type has.
func (r reader) instanceDict(object, kind uint64) (dict, values uint64) {
	flags := r.Uint64(kind + typeFlags)
	if flags&flagManagedDict == 0 {
		if offset := int64(r.Uint64(kind + typeDictOffset)); offset > 0 {
			return r.Uint64(object + uint64(offset)), 0
		}
		return 0, 0
	}
	const header, isValid = 16, 3
	switch dict = r.Uint64(object - 24); {
	case r.minor == 11:
		return dict, r.Uint64(object - 32)
	case r.minor == 12 && dict&1 != 0:
		return 0, dict + 1
	case r.minor == 13 && flags&flagInlineValues != 0 && r.Uint8(object+header+isValid) != 0:
		return 0, object + header + 8
	}
	return dict, 0
}

//go:build linux && amd64

package golang

import (
	"slices"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// A value lies at an address, or is held here. Whatever is asked of one that has no such part is missing.
type value struct {
	*Program
	typ     godwarf.Type
	addr    uint64
	held    []byte
	holes   []bool // the bytes of held that are not known
	missing bool
}

func underlying(t godwarf.Type) godwarf.Type {
	for range 32 {
		switch named := t.(type) {
		case *godwarf.TypedefType:
			t = named.Type
		case *godwarf.ParametricType:
			t = named.Type
		default:
			return t
		}
	}
	return nil
}

func isPointerShaped(t godwarf.Type) bool {
	switch t := underlying(t).(type) {
	case *godwarf.PtrType, *godwarf.MapType, *godwarf.ChanType, *godwarf.FuncType:
		return true
	case *godwarf.StructType:
		return t.ByteSize == 8 && slices.ContainsFunc(t.Field, func(f *godwarf.StructField) bool { return isPointerShaped(f.Type) })
	}
	return false
}

func (v value) typeName() string {
	if v.typ == nil {
		return ""
	} else if parameter, ok := v.typ.(*godwarf.ParametricType); ok && parameter.Type != nil {
		return strings.ReplaceAll(parameter.Type.String(), "go.shape.", "")
	} else if name := v.typ.Common().Name; name != "" {
		return name
	}
	return v.typ.String()
}

func (v value) part(offset int64, t godwarf.Type) value {
	part := value{Program: v.Program, typ: t, addr: v.addr + uint64(offset), missing: v.missing || t == nil}
	if v.held != nil && !part.missing {
		end := offset + t.Size()
		if part.missing = offset < 0 || end < offset || end > int64(len(v.held)); !part.missing {
			part.held, part.holes = v.held[offset:end], v.holes[min(int(offset), len(v.holes)):min(int(end), len(v.holes))]
		}
	}
	return part
}

func (v value) isKnown() bool { return !v.missing && v.typ != nil && !slices.Contains(v.holes, true) }

// unsigned returns the first 8 bytes, or fewer.
func (v value) unsigned() uint64 {
	if !v.isKnown() {
		return 0
	}
	var word [8]byte
	if size := min(max(v.typ.Size(), 0), 8); v.held != nil {
		copy(word[:size], v.held)
	} else {
		_, _ = v.Cursor.Memory().Read(word[:size], v.addr)
	}
	return le.Uint64(word[:])
}

func (v value) signed() int64 {
	unused := 64 - 8*min(max(v.typ.Size(), 1), 8)
	return int64(v.unsigned()<<unused) >> unused
}

// fields returns those of a struct, or of what the runtime has behind a string, a slice or an interface.
func (v value) fields() []*godwarf.StructField {
	switch t := underlying(v.typ).(type) {
	case *godwarf.StructType:
		return t.Field
	case *godwarf.StringType:
		return t.Field
	case *godwarf.SliceType:
		return t.Field
	case *godwarf.InterfaceType:
		return value{typ: t.Type}.fields()
	}
	return nil
}

func (v value) field(name string) value {
	for _, f := range v.fields() {
		if f.Name == name {
			return v.part(f.ByteOffset, f.Type)
		}
	}
	return value{Program: v.Program, missing: true}
}

// target follows a pointer, or the one that a map or a channel is.
func (v value) target() value {
	t := underlying(v.typ)
	switch reference := t.(type) {
	case *godwarf.MapType:
		t = underlying(reference.Type)
	case *godwarf.ChanType:
		t = underlying(reference.Type)
	}
	target := value{Program: v.Program, addr: v.unsigned(), missing: true}
	if pointer, ok := t.(*godwarf.PtrType); ok {
		target.typ, target.missing = pointer.Type, target.addr == 0
	}
	return target
}

// after returns the value that lies some places behind this one in an array.
func (v value) after(places int) value {
	if v.typ == nil {
		return v
	}
	return v.part(int64(places)*v.typ.Size(), v.typ)
}

func (v value) length() int {
	size := v.field("len").unsigned()
	switch t := underlying(v.typ).(type) {
	case *godwarf.ArrayType:
		size = uint64(t.Count)
	case *godwarf.MapType:
		size = v.target().field("used").unsigned() + v.target().field("count").unsigned()
	case *godwarf.ChanType:
		size = v.target().field("qcount").unsigned()
	}
	return int(min(size, 1<<62))
}

func (v value) element(i int) value {
	switch t := underlying(v.typ).(type) {
	case *godwarf.ArrayType:
		return v.part(int64(i)*t.Type.Size(), t.Type)
	case *godwarf.StringType:
		return v.field("str").target().after(i)
	}
	return v.field("array").target().after(i)
}

// text returns the start of a string, or of a slice of bytes.
func (v value) text() string {
	return string(v.Cursor.Memory().Bytes(v.element(0).addr, min(v.length(), 64*program.MaxText)))
}

// runtimeType returns that of what an interface holds, or 0.
func (v value) runtimeType() uint64 {
	if table := v.field("tab"); table.unsigned() != 0 {
		return v.Cursor.Memory().Uint64(table.unsigned() + 8)
	}
	return v.field("_type").unsigned()
}

// concrete returns what an interface holds. Any other value is its own.
func (v value) concrete() value {
	if _, ok := underlying(v.typ).(*godwarf.InterfaceType); ok && v.isKnown() {
		if inner, ok := v.info.dynamic(v.Program, v.runtimeType(), v.field("data").unsigned()); ok {
			return inner
		}
	}
	return v
}

type entry struct{ key, value value }

// maxGroups bounds the search of a map.
const maxGroups = 1 << 16

// entries returns the first of a map's, from the tables of Go 1.24 or from the buckets before them.
func (v value) entries(most int) (all []entry) {
	if m := v.target(); m.field("buckets").typ != nil {
		all = m.bucketEntries(most)
	} else {
		all = m.tableEntries(most)
	}
	if t, ok := underlying(v.typ).(*godwarf.MapType); ok {
		for i, e := range all {
			all[i] = entry{e.key.slotted(t.KeyType), e.value.slotted(t.ElemType)}
		}
	}
	return all
}

// slotted returns what a map's slot stands for. One that is for a large type holds only a pointer.
func (v value) slotted(t godwarf.Type) value {
	const largest = 128
	if t != nil && t.Size() > largest {
		return v.target()
	}
	return v
}

func (v value) tableEntries(most int) (all []entry) {
	addGroup := func(group value) {
		const slots, empty = 8, 0x80
		for i, control := 0, group.field("ctrl").unsigned(); i < slots && len(all) < most && !group.missing; i++ {
			if slot := group.field("slots").element(i); control>>(8*i)&empty == 0 && slot.typ != nil {
				all = append(all, entry{slot.field("key"), slot.field("elem")})
			} else if control>>(8*i)&empty == 0 {
				all = append(all, entry{group.field("keys").element(i), group.field("elems").element(i)})
			}
		}
	}
	directory := v.field("dirPtr").target()
	if v.field("dirLen").unsigned() == 0 && directory.typ != nil { // a small map is one group
		group := value{Program: v.Program, typ: directory.target().field("groups").field("data").target().typ, addr: directory.addr}
		group.missing = directory.missing
		addGroup(group)
	}
	for i, previous, budget := 0, uint64(0), maxGroups; i < int(min(v.field("dirLen").unsigned(), maxGroups)); i++ {
		table := directory.after(i).target()
		groups := table.field("groups")
		for k := 0; table.addr != previous && uint64(k) <= groups.field("lengthMask").unsigned() && budget > 0 && len(all) < most; k, budget = k+1, budget-1 {
			addGroup(groups.field("data").target().after(k))
		}
		previous = table.addr
	}
	return all
}

func (v value) bucketEntries(most int) (all []entry) {
	const slots, leastHash, sameSize = 8, 5, 8
	count, budget := 1<<min(v.field("B").unsigned(), 16), maxGroups
	for _, name := range []string{"buckets", "oldbuckets"} {
		for i := range count {
			for b := v.field(name).target().after(i); !b.missing && budget > 0; b, budget = b.field("overflow").target(), budget-1 {
				for k := 0; k < slots && len(all) < most; k++ {
					if b.field("tophash").element(k).unsigned() >= leastHash {
						all = append(all, entry{b.field("keys").element(k), b.field("values").element(k)})
					}
				}
			}
		}
		if v.field("flags").unsigned()&sameSize == 0 {
			count /= 2
		}
	}
	return all
}

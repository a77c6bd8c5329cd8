//go:build linux && amd64

package golang

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

const previewDepth = 3

var importPath = regexp.MustCompile(`[\w.~@-]+/`)

func (v value) shortType() string { return importPath.ReplaceAllString(v.typeName(), "") }

func (v value) show(name string) program.Value {
	shown := program.Value{Name: name, Type: v.typeName(), Text: v.format(0)}
	if shown.True = shown.Text == "true"; len(v.parts(1)) > 0 {
		shown.Parts = func() (parts []program.Value, err error) {
			for _, part := range v.parts(program.MaxParts) {
				parts = append(parts, part.show(part.name))
			}
			return parts, nil
		}
	}
	return shown
}

func (v value) parts(most int) (parts []variable) {
	if v = v.concrete(); v.missing {
		return nil
	}
	switch t := underlying(v.typ).(type) {
	case *godwarf.PtrType:
		if _, ok := underlying(t.Type).(*godwarf.StructType); ok {
			return v.target().parts(most)
		} else if !v.target().missing {
			parts = append(parts, variable{"*", v.target()})
		}
	case *godwarf.StructType:
		for _, f := range t.Field[:min(len(t.Field), most)] {
			parts = append(parts, variable{f.Name, v.part(f.ByteOffset, f.Type)})
		}
	case *godwarf.ArrayType, *godwarf.SliceType:
		for i := range min(v.length(), most) {
			parts = append(parts, variable{strconv.Itoa(i), v.element(i)})
		}
	case *godwarf.MapType:
		for _, e := range v.entries(most) {
			parts = append(parts, variable{e.key.format(previewDepth - 1), e.value})
		}
	}
	return parts
}

func (v value) float() float64 {
	if v.typ.Size() == 4 {
		return float64(math.Float32frombits(uint32(v.unsigned())))
	}
	return math.Float64frombits(v.unsigned())
}

func (v value) format(depth int) string {
	v = v.concrete()
	switch underlying(v.typ).(type) {
	case *godwarf.StructType, *godwarf.ArrayType:
		if !v.missing {
			return v.formatParts(depth)
		}
	case *godwarf.SliceType: // whose capacity is often gone
		if v.field("array").isKnown() && v.field("len").isKnown() {
			return v.formatSlice(depth)
		}
	}
	if !v.isKnown() {
		return program.Unavailable
	}
	switch t := underlying(v.typ).(type) {
	case *godwarf.BoolType:
		return strconv.FormatBool(v.unsigned() != 0)
	case *godwarf.IntType:
		return strconv.FormatInt(v.signed(), 10)
	case *godwarf.UintType:
		return strconv.FormatUint(v.unsigned(), 10)
	case *godwarf.FloatType:
		return strconv.FormatFloat(v.float(), 'g', -1, 8*int(max(min(t.Size(), 8), 4))&^31)
	case *godwarf.ComplexType:
		half := &godwarf.FloatType{BasicType: godwarf.BasicType{CommonType: godwarf.CommonType{ByteSize: t.Size() / 2}}}
		return fmt.Sprint(complex(v.part(0, half).float(), v.part(half.ByteSize, half).float()))
	case *godwarf.StringType:
		return v.quote(depth)
	}
	return v.formatReference(depth)
}

func (v value) formatReference(depth int) string {
	if v.unsigned() == 0 {
		return "nil"
	}
	switch underlying(v.typ).(type) {
	case *godwarf.MapType:
		return v.formatParts(depth)
	case *godwarf.ChanType:
		return fmt.Sprintf("%s (%d of %d)", v.shortType(), v.length(), v.target().field("dataqsiz").unsigned())
	case *godwarf.FuncType:
		if f, ok := v.table.functionAt(v.Cursor.Memory().Uint64(v.unsigned())); ok {
			return f.name()
		}
	case *godwarf.PtrType:
		if _, untyped := underlying(v.target().typ).(*godwarf.VoidType); depth < previewDepth-1 && !untyped {
			return "&" + v.target().format(depth+1)
		}
	}
	return fmt.Sprintf("(%s)(%#x)", v.shortType(), v.unsigned())
}

func (v value) quote(depth int) string {
	most := program.MaxText
	if depth > 0 {
		most /= 10
	}
	if text := v.text(); len(text) <= most {
		return strconv.Quote(text)
	}
	return strconv.Quote(v.text()[:most]) + "..."
}

func (v value) formatSlice(depth int) string {
	if v.field("array").unsigned() == 0 {
		return "nil"
	} else if v.element(0).typeName() == "uint8" {
		return "[]byte(" + v.quote(depth) + ")"
	}
	return v.formatParts(depth)
}

func (v value) formatParts(depth int) string {
	parts, opening := v.parts(program.MaxPreview+1), "{"
	if depth < previewDepth-1 {
		opening = v.shortType() + "{"
	}
	if depth >= previewDepth && len(parts) > 0 {
		return "{...}"
	}
	return program.Preview(opening, "}", len(parts), func(i int) string {
		switch underlying(v.typ).(type) {
		case *godwarf.ArrayType, *godwarf.SliceType:
			return parts[i].format(depth + 1)
		}
		return parts[i].name + ": " + parts[i].format(depth+1)
	})
}

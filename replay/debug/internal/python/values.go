//go:build linux && amd64

package python

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// previewDepth is how many containers deep a value's text goes.
const previewDepth = 3

// Values of these types are much used, and only their own repr can tell them.
var opaqueTypes = []string{
	"decimal.Decimal", "datetime.datetime", "datetime.date", "datetime.time", "datetime.timedelta", "UUID",
	"complex", "range", "slice", "collections.deque", "re.Match", "re.Pattern", "numpy.ndarray", "numpy.float64", "numpy.int64",
}

func (r reader) values(all []named) (values []program.Value) {
	for _, each := range all {
		values = append(values, r.value(each))
	}
	return values
}

func (r reader) value(n named) program.Value {
	v := program.Value{Name: n.name, Type: r.typeName(n.object), Text: r.repr(n.object, 0)}
	v.True = !slices.Contains([]string{"None", "False", "0", "0.0", "-0.0", "''", "b''"}, v.Text)
	if len(r.parts(n.object, 1)) > 0 {
		v.Parts = func() ([]program.Value, error) { return r.values(r.parts(n.object, program.MaxParts)), nil }
	}
	return v
}

// isPlain reports whether all of an object is known without running any code.
func (r reader) isPlain(object uint64) bool {
	return slices.Contains([]string{"NoneType", "bool", "int", "float", "str", "bytes"}, r.typeName(object))
}

func isSet(typeName string) bool { return typeName == "set" || typeName == "frozenset" }

func (r reader) parts(object uint64, most int) (parts []named) {
	var items []uint64
	switch flags := r.flags(object); {
	case flags&flagType != 0:
		return nil
	case flags&(flagList|flagTuple) != 0:
		items = r.items(object, most)
	case isSet(r.typeName(object)):
		items = r.members(object, most)
	case flags&flagDict != 0:
		for _, e := range r.entries(object, most) {
			parts = append(parts, named{r.repr(e.key, previewDepth-1), e.value})
		}
	case flags&flagException != 0:
		parts = append(parts, named{"args", r.Uint64(object + exceptionArgs)})
	}
	for i, item := range items {
		parts = append(parts, named{strconv.Itoa(i), item})
	}
	return append(parts, r.attributes(object)...)
}

// repr writes an object much as Python would, but runs none of the user's code.
func (r reader) repr(object uint64, depth int) string {
	name, flags := r.typeName(object), r.flags(object)
	switch {
	case name == "NoneType":
		return "None"
	case name == "bool":
		return map[bool]string{true: "True", false: "False"}[object == r.runtime.Symbol("_Py_TrueStruct")]
	case flags&flagInt != 0:
		if value := r.integer(object); value != nil {
			return value.String()
		}
	case name == "float":
		return floatRepr(math.Float64frombits(r.Uint64(object + floatValue)))
	case flags&flagText != 0:
		text, whole := r.text(object)
		return quote([]rune(text), whole, depth, false)
	case flags&flagBytes != 0:
		return r.bytesRepr(object, object+bytesData, depth)
	case name == "bytearray":
		return "bytearray(" + r.bytesRepr(object, r.Uint64(object+byteArrayData), depth) + ")"
	case flags&flagType != 0:
		return "<class '" + r.nameOfType(object) + "'>"
	case name == "function":
		text, _ := r.text(r.Uint64(object + functionQualifiedName))
		return "<function " + text + ">"
	case name == "module":
		return "<module>"
	case slices.Contains(opaqueTypes, name) && r.Memory == r.Cursor.Memory() && depth < 2:
		return cmp.Or(r.opaqueRepr(object), "<"+name+">")
	default:
		return r.containerRepr(object, name, flags, depth)
	}
	return "<" + name + ">"
}

func (r reader) containerRepr(object uint64, name string, flags uint64, depth int) string {
	count := int(min(r.Uint64(object+objectSize), math.MaxInt32))
	preview := func(opening, closing string, count int, part func(i int) string) string {
		if depth == previewDepth && count > 0 {
			return opening + "..." + closing
		}
		return program.Preview(opening, closing, count, part)
	}
	sequence := func(opening, closing string, count int, items []uint64) string {
		if len(items) < program.MaxPreview {
			count = len(items)
		}
		return preview(opening, closing, count, func(i int) string { return r.repr(items[i], depth+1) })
	}
	switch {
	case flags&flagList != 0:
		return sequence("[", "]", count, r.items(object, program.MaxPreview))
	case flags&flagTuple != 0 && count == 1:
		return sequence("(", ",)", count, r.items(object, 1))
	case flags&flagTuple != 0:
		return sequence("(", ")", count, r.items(object, program.MaxPreview))
	case isSet(name) && r.Uint64(object+setUsed) == 0:
		return name + "()"
	case isSet(name):
		return sequence("{", "}", int(r.Uint32(object+setUsed)), r.members(object, program.MaxPreview))
	case flags&flagDict != 0:
		entries := r.entries(object, program.MaxPreview+1)
		return preview("{", "}", len(entries), func(i int) string {
			return r.repr(entries[i].key, depth+1) + ": " + r.repr(entries[i].value, depth+1)
		})
	case flags&flagException != 0:
		args := r.items(r.Uint64(object+exceptionArgs), program.MaxPreview)
		return sequence(name+"(", ")", len(args), args)
	}
	attributes := slices.DeleteFunc(r.attributes(object), func(a named) bool { return strings.HasPrefix(a.name, "_") })
	if len(attributes) == 0 {
		return "<" + name + ">"
	}
	return preview(name+"(", ")", len(attributes), func(i int) string { return attributes[i].name + "=" + r.repr(attributes[i].object, depth+1) })
}

func floatRepr(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func (r reader) bytesRepr(object, data uint64, depth int) string {
	size := r.Uint64(object + objectSize)
	var units []rune
	for _, b := range r.Bytes(data, int(min(size, program.MaxText))) {
		units = append(units, rune(b))
	}
	return "b" + quote(units, size <= program.MaxText, depth, true)
}

func quote(text []rune, whole bool, depth int, onlyASCII bool) string {
	most := program.MaxText
	if depth > 0 {
		most /= 10
	}
	mark, ending := '\'', ""
	if len(text) > most || !whole {
		text, ending = text[:min(len(text), most)], "..."
	}
	if slices.Contains(text, '\'') && !slices.Contains(text, '"') {
		mark = '"'
	}
	var b strings.Builder
	for _, c := range text {
		switch i := strings.IndexRune("\n\r\t\\"+string(mark), c); {
		case i >= 0:
			b.WriteString(`\` + ("nrt\\" + string(mark))[i:i+1])
		case strconv.IsPrint(c) && (c < 0x80 || !onlyASCII):
			b.WriteRune(c)
		case c < 0x100:
			fmt.Fprintf(&b, `\x%02x`, c)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return string(mark) + b.String() + string(mark) + ending
}

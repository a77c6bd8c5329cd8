//go:build linux && amd64

package python

// maxCode bounds the instructions of a code object, and its table of lines.
const maxCode = 1 << 22

// A code is what is known of a code object.
type code struct {
	name, path     string
	user           bool
	firstLine      int
	firstTraceable int
	lines          []int32 // by instruction; 0 for one that has none
	instructions   []byte  // as they were when they were read; the interpreter specialises some
}

// A codeIdentity tells apart the code objects that have one address at different times.
type codeIdentity struct {
	addr, file, name, lineTable, size uint64
	firstLine                         uint32
}

// code returns nil if there is no code object at an address.
func (r reader) code(addr uint64) *code {
	if r.Uint64(addr+objectType) != r.runtime.Symbol("PyCode_Type") {
		return nil
	}
	id := codeIdentity{
		addr, r.Uint64(addr + codeFile), r.Uint64(addr + codeQualifiedName), r.Uint64(addr + codeLineTable),
		r.Uint64(addr + objectSize), r.Uint32(addr + r.codeFirstLine),
	}
	if c, ok := r.codes[id]; ok || id.size > maxCode {
		return c
	}
	c := &code{firstLine: int(id.firstLine), firstTraceable: int(r.Uint32(addr + r.codeFirstTraceable))}
	c.name, _ = r.text(id.name)
	c.path, _ = r.text(id.file)
	c.user = r.isUser(c.path)
	c.lines = decodeLines(r.Bytes(id.lineTable+bytesData, int(min(r.Uint64(id.lineTable+objectSize), maxCode))), c.firstLine, int(id.size))
	c.instructions = r.Bytes(addr+r.codeInstructions, 2*int(id.size))
	r.codes[id] = c
	return c
}

// indexOf returns the number of the instruction at an address. It is negative before the first.
func (l *layout) indexOf(code, instruction uint64) int {
	return int(int64(instruction-code-l.codeInstructions) >> 1)
}

func (c *code) line(index int) int {
	if index < 0 || index >= len(c.lines) {
		return 0
	}
	return int(c.lines[index])
}

func (c *code) lineNear(index int) int {
	for index = min(index, len(c.lines)); index >= 0; index-- {
		if line := c.line(index); line != 0 {
			return line
		}
	}
	return c.firstLine
}

// decodeLines reads a location table, which Objects/locations.md in CPython describes. Each entry begins
// with the one byte of it that has bit 7 set, so its columns need not be read.
func decodeLines(table []byte, line, count int) []int32 {
	const sameLine, twoLinesOn, noColumns, long, none = 10, 12, 13, 14, 15
	lines := make([]int32, 0, count)
	for i, head := range table {
		if head&0x80 == 0 {
			continue
		}
		form := int(head >> 3 & 15)
		if form >= sameLine && form <= twoLinesOn {
			line += form - sameLine
		} else if form == noColumns || form == long {
			line += signedVarint(table[i+1:])
		}
		for range min(int(head&7)+1, count-len(lines)) {
			if lines = append(lines, int32(line)); form == none {
				lines[len(lines)-1] = 0
			}
		}
	}
	return lines
}

func signedVarint(b []byte) int {
	value := 0
	for i, chunk := range b[:min(len(b), 6)] {
		if value |= int(chunk&0x3f) << (6 * i); chunk&0x40 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}

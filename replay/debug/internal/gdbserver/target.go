//go:build linux && amd64

package gdbserver

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/image"
)

// description lists the registers, in the order of the answer to g.
func description() string {
	var b strings.Builder
	feature := func(name string, groups ...string) {
		fmt.Fprintf(&b, `<feature name="org.gnu.gdb.i386.%s">%s</feature>`, name, strings.Join(groups, ""))
	}
	group := func(bits int, kind, names string) (text string) {
		for name := range strings.FieldsSeq(names) {
			text += fmt.Sprintf(`<reg name="%s" bitsize="%d" type="%s"/>`, name, bits, kind)
		}
		return text
	}
	numbered := func(format string, from, to int) (names string) {
		for i := from; i <= to; i++ {
			names += fmt.Sprintf(format+" ", i)
		}
		return names
	}
	flags, vectors := `<flags id="flags" size="4">`, `<union id="vector">`
	for bit, name := range []string{0: "CF", 2: "PF", 4: "AF", 6: "ZF", 7: "SF", 9: "IF", 10: "DF", 11: "OF"} {
		if name != "" {
			flags += fmt.Sprintf(`<field name="%s" start="%d" end="%[2]d"/>`, name, bit)
		}
	}
	for _, lanes := range []struct {
		count      int
		name, kind string
	}{{4, "float", "ieee_single"}, {2, "double", "ieee_double"}, {16, "int8", "int8"}, {4, "int32", "int32"}, {2, "int64", "int64"}} {
		id := fmt.Sprintf("v%d_%s", lanes.count, lanes.name)
		vectors = fmt.Sprintf(`<vector id="%s" type="%s" count="%d"/>%s<field name="%[1]s" type="%[1]s"/>`, id, lanes.kind, lanes.count, vectors)
	}
	feature("core", flags, "</flags>", group(64, "int64", "rax rbx rcx rdx rsi rdi"), group(64, "data_ptr", "rbp rsp"),
		group(64, "int64", numbered("r%d", 8, 15)), group(64, "code_ptr", "rip"), group(32, "flags", "eflags"),
		group(32, "int32", "cs ss ds es fs gs"), group(80, "i387_ext", numbered("st%d", 0, 7)),
		group(32, "int", "fctrl fstat ftag fiseg fioff foseg fooff fop"))
	feature("sse", vectors, "</union>", group(128, "vector", numbered("xmm%d", 0, 15)), group(32, "int", "mxcsr"))
	feature("linux", group(64, "int", "orig_rax"))
	feature("segments", group(64, "int", "fs_base gs_base"))
	feature("avx", group(128, "uint128", numbered("ymm%dh", 0, 15)))
	return `<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>` + b.String() + "</target>"
}

func (s *server) registers() string {
	thread, guest := cmp.Or(s.inspected, s.Cursor.Thread()), s.Cursor.Guest()
	r, err := s.Cursor.Registers(thread)
	if err != nil || guest.Select(thread) != nil {
		return strings.Repeat("x", 2*8*17) // it has ended
	}
	_, area, err := guest.FetchThread()
	if err != nil {
		return failed
	}
	// Offsets in the fxsave area, which the upper halves of the ymm registers follow.
	const status, tags, opcode, instruction, operand, mxcsr, x87, xmm, ymm = 2, 4, 6, 8, 16, 24, 32, 160, 416
	v := append(cpu.AppendVectors(nil, area)[8:], make([]byte, 256)...)
	le := binary.LittleEndian
	b, _ := binary.Append(nil, le, slices.Concat([]uint64{r[0], r[3], r[1], r[2], r[6], r[7], r[5], r[4]}, r[8:recording.RIP+1]))
	b, _ = binary.Append(b, le, []uint32{uint32(r[recording.RFLAGS]), 0x33, 0x2b, 0, 0, 0, 0})
	fullTags := uint32(0)
	for i := range 8 {
		b = append(b, v[x87+16*i:][:10]...)
		fullTags |= uint32(^v[tags]>>i&1) * 3 << (2 * i)
	}
	b, _ = binary.Append(b, le, []uint32{
		uint32(le.Uint16(v)), uint32(le.Uint16(v[status:])), fullTags, le.Uint32(v[instruction+4:]), le.Uint32(v[instruction:]),
		le.Uint32(v[operand+4:]), le.Uint32(v[operand:]), uint32(le.Uint16(v[opcode:])),
	})
	b = slices.Concat(b, v[xmm:ymm], v[mxcsr:mxcsr+4])
	b, _ = binary.Append(b, le, []uint64{^uint64(0), r[recording.FSBase], r[recording.GSBase]})
	return hex.EncodeToString(append(b, v[ymm:][:256]...))
}

func (s *server) transfer(arguments string) string {
	modules := s.library.Modules(s.Cursor.Guest())
	switch object, _, _ := strings.Cut(arguments, ":"); {
	case object == "features":
		return part(description(), arguments)
	case len(modules) == 0:
		return failed
	case object == "exec-file":
		return part(modules[0].Path, arguments)
	case object == "auxv":
		return part(auxiliaryVector(modules), arguments)
	case object == "libraries-svr4":
		return part(libraries(modules[1:]), arguments)
	}
	return ""
}

// loaderSymbol is where gdb learns of each library that is loaded.
const loaderSymbol = "_dl_debug_state"

// isInterpreter reports whether the program names its loader so, which may be by a link.
func (s *server) isInterpreter(path string) bool {
	if len(s.Modules) == 0 || s.Modules[0].Segment(elf.PT_INTERP) == nil {
		return false
	}
	name, _ := io.ReadAll(io.LimitReader(s.Modules[0].Segment(elf.PT_INTERP).Open(), 4096))
	return string(name) == path+"\x00"
}

// auxiliaryVector has what tells gdb where the program and its loader are. The real one is somewhere on a
// stack, which a keyframe does not say.
func auxiliaryVector(modules []*image.Module) string {
	const headers, headerSize, headerCount, loaderBase, entry = 3, 4, 5, 7, 9
	main := modules[0]
	var header elf.Header64
	_ = binary.Read(io.NewSectionReader(main.Content, 0, main.Content.Size()), binary.LittleEndian, &header) // it has been parsed before
	words := []uint64{headers, main.Start + header.Phoff, headerSize, uint64(header.Phentsize), headerCount, uint64(header.Phnum), entry, main.Bias + header.Entry}
	if loader := image.Defining(modules[1:], loaderSymbol); loader != nil {
		words = append(words, loaderBase, loader.Bias)
	}
	vector, _ := binary.Append(nil, binary.LittleEndian, append(words, 0, 0))
	return string(vector)
}

func libraries(modules []*image.Module) string {
	list := `<library-list-svr4 version="1.0">`
	for _, m := range modules {
		if dynamic := m.Segment(elf.PT_DYNAMIC); dynamic != nil {
			list += fmt.Sprintf(`<library name="%s" lm="%#x" l_addr="%#x" l_ld="%#x" lmid="0x0"/>`, html.EscapeString(m.Path), m.Start, m.Bias, m.Bias+dynamic.Vaddr)
		}
	}
	return list + "</library-list-svr4>"
}

// file gives gdb the recording's programs and libraries, and no other file.
func (s *server) file(arguments string) string {
	const noSuchFile, badDescriptor = "F-1,2", "F-1,9"
	operation, arguments, _ := strings.Cut(arguments, ":")
	n := numbers(arguments)
	switch {
	case operation == "setfs":
		return "F0"
	case operation == "open":
		name, _, _ := strings.Cut(arguments, ",")
		path, _ := hex.DecodeString(name)
		for _, m := range slices.Concat(s.Modules, s.library.Modules(s.Cursor.Guest())) {
			if m.Path == string(path) || s.isInterpreter(string(path)) && m.Symbol(loaderSymbol) != 0 && m.Segment(elf.PT_INTERP) == nil {
				if !slices.Contains(s.open, m.File) {
					s.open = append(s.open, m.File)
				}
				return fmt.Sprintf("F%x", slices.Index(s.open, m.File))
			}
		}
		return noSuchFile
	case operation != "close" && operation != "pread" && operation != "fstat":
		return ""
	case n[0] >= uint64(len(s.open)):
		return badDescriptor
	case operation == "pread":
		data := make([]byte, min(n[1], maxPacket/2))
		size, _ := s.open[n[0]].Content.ReadAt(data, int64(n[2]))
		return fmt.Sprintf("F%x;%s", size, data[:size])
	case operation == "fstat":
		const size, modeAt, sizeAt, regular = 64, 8, 28, 0o100444
		stat := make([]byte, size)
		binary.BigEndian.PutUint32(stat[modeAt:], regular)
		binary.BigEndian.PutUint64(stat[sizeAt:], uint64(s.open[n[0]].Content.Size()))
		return fmt.Sprintf("F%x;%s", size, stat)
	}
	return "F0"
}

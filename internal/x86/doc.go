// Package x86 decodes x86-64 instructions, in two steps. [Decode] finds the
// structure: where an instruction ends, where its fields lie, and where
// execution goes after it. That is what it takes to find instructions and to
// move them. [Inst.Usage] adds the meaning: the mnemonic, a class, and the
// registers and memory that the instruction uses.
//
// An instruction is a run of prefixes, an opcode in one of several maps, and
// operands: a ModRM byte with its SIB byte and displacement, then an
// immediate. Escape bytes select the map in the legacy encoding, and a field
// of the prefix does in VEX, EVEX and XOP. Only the two oldest maps need a
// table; in the others, every opcode has the same operand layout. So [Decode]
// accepts opcodes of those maps that no processor implements yet, and a
// successful decode does not prove that bytes are code.
//
// The meaning comes from a table, which a generator makes by asking Zydis about
// every combination of the fields that can select an instruction. The table
// holds two decision trees over those fields. One leads to the mnemonic and the
// class. The other leads to a form, which says where the operands are encoded
// and what is done to them. They are apart because thousands of instructions
// then share a few hundred forms, and most branches.
//
// Neither step allocates. Both assume 64-bit mode, and follow Intel in ignoring
// an operand-size prefix on a near branch. APX is not decoded, and MPX
// instructions are the nops that current processors take them for.
package x86

//go:generate env CGO_ENABLED=1 CC=gcc go run -tags zydis ./internal/generate usage_table.go

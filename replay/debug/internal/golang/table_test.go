//go:build linux && amd64

package golang

import (
	"debug/elf"
	"os"
	"runtime"
	"testing"
)

func TestTableAgreesWithTheRuntime(t *testing.T) {
	self, err := elf.Open(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	data, err := self.Section(".gopclntab").Data()
	if err != nil {
		t.Fatal(err)
	}
	table, err := parseTable(data, self.Section(".text").Addr)
	if err != nil {
		t.Fatal(err)
	}
	compared := 0
	for f := range table.functions() {
		for r := range f.runs(funcLines) {
			wantFile, wantLine := runtime.FuncForPC(uintptr(r.start)).FileLine(uintptr(r.start))
			found, _ := table.functionAt(r.start)
			if file, line := found.lineAt(r.start); wantLine > 0 && (file != wantFile || line != wantLine) {
				t.Fatalf("%#x in %s is at %s:%d, want %s:%d", r.start, f.name(), file, line, wantFile, wantLine)
			}
			compared++
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d lines were compared", compared)
	}
}

func FuzzTable(f *testing.F) {
	seed := le.AppendUint64(le.AppendUint64(nil, tableMagic), 1)
	for _, field := range []uint64{0, 0, 72, 72, 72, 72, 72, 16 << 32, 64} {
		seed = le.AppendUint64(seed, field)
	}
	f.Add(append(seed, "0123456789abcdef\x10\x00\x00\x00\x11\x00\x00\x00\x12\x00\x00\x000123456789abcdef"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := parseTable(data, 0x1000)
		if err != nil {
			return
		}
		for each := range table.functions() {
			if found, ok := table.functionAt(each.entry); ok && found.entry > each.entry {
				t.Errorf("%#x is found in %s, which begins later", each.entry, found.name())
			}
			each.lineAt(each.entry + each.frameSize(each.entry))
		}
	})
}

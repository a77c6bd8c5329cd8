// Package objdumptest gives tests the opinion of GNU objdump on real files.
package objdumptest

import (
	"bufio"
	"debug/elf"
	"encoding/hex"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A Line is one instruction of a disassembly.
type Line struct {
	Address uint64
	Bytes   []byte
	// Mnemonic and Operands are in AT&T syntax unless a flag asks for Intel's,
	// without prefixes. Operands ends with objdump's comment, if there is one.
	// Mnemonic is empty where objdump found no instruction.
	Mnemonic, Operands string
}

// Disassemble yields the instructions that objdump sees in a linear sweep of a
// file's code.
func Disassemble(t testing.TB, path string, flags ...string) iter.Seq[Line] {
	objdump := Tool(t, "objdump")
	return func(yield func(Line) bool) {
		cmd := exec.Command(objdump, append([]string{"--disassemble", "--insn-width=15", path}, flags...)...)
		output, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, 1<<20)
		for lines.Scan() {
			if line, ok := parse(lines.Text()); ok && !yield(line) {
				_ = cmd.Process.Kill()
				_ = cmd.Wait()
				return
			}
		}
		if err := lines.Err(); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err != nil {
			t.Fatalf("objdump %s: %v", path, err)
		}
	}
}

func parse(text string) (line Line, ok bool) {
	address, text, _ := strings.Cut(text, ":\t")
	encoding, text, ok := strings.Cut(text, "\t")
	if !ok {
		return Line{}, false
	}
	var err error
	if line.Address, err = strconv.ParseUint(strings.TrimSpace(address), 16, 64); err != nil {
		return Line{}, false
	}
	if line.Bytes, err = hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(encoding), " ", "")); err != nil {
		return Line{}, false
	}
	if strings.Contains(text, "(bad)") || strings.Contains(text, "bad}") || strings.Contains(text, ".byte ") {
		return line, true
	}
	for text != "" {
		word, rest, _ := strings.Cut(text, " ")
		if text = strings.TrimLeft(rest, " "); !isPrefix(word) {
			line.Mnemonic, line.Operands = word, text
			break
		}
	}
	return line, true
}

func isPrefix(word string) bool {
	switch word {
	case "lock", "rep", "repz", "repnz", "bnd", "notrack", "xacquire", "xrelease",
		"data16", "addr32", "cs", "ds", "es", "ss", "fs", "gs", "{vex}", "{evex}":
		return true
	}
	return strings.HasPrefix(word, "rex")
}

// Tool returns the path of a program that the test needs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, name)
	}
	return path
}

// Executable returns the path of a program to examine. It passes over scripts
// of that name, which version managers put first in PATH.
func Executable(t testing.TB, name string) string {
	t.Helper()
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(folder, name)
		if file, err := elf.Open(path); err == nil {
			file.Close()
			return path
		}
	}
	missing(t, name)
	return ""
}

// Library returns the path of a system library that the test needs.
func Library(t testing.TB, name string) string {
	t.Helper()
	for _, folder := range []string{"/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/lib"} {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	missing(t, name)
	return ""
}

// Long skips a test that is too slow for every run.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("REPRISE_TEST_LONG") != "1" {
		t.Skip("slow: set REPRISE_TEST_LONG=1")
	}
}

func missing(t testing.TB, name string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", name)
	}
	t.Skipf("%s is not installed", name)
}

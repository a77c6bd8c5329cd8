// Package syscalls names the system calls of x86-64 Linux and prints them as
// strace does.
//
// One table, in internal/table, says of every call what it reads and writes in
// the caller's memory, whether it may wait, how far recording supports it and
// how each argument is printed. This package prints from that table; the
// stub's C table and the coverage page in docs/ are generated from it.
//
// Numbers and layouts are those of x86-64 Linux wherever the package runs, so
// a recording can be read on any machine.
package syscalls

//go:generate go run ./internal/generate -c ../../recorder/internal/stub/c/calls_table.inc -page ../../docs/syscalls.md

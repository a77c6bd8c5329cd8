// Package executor runs a guest's code in a sandbox, and changes its memory and registers on
// command. The program that does so is in c/, starting at executor.h.
//
// Commands are buffered and run in order, so a failure is seen only at a later call. Each carries
// the number of its event, which comes back with the failure.
//
// The sandbox needs only seccomp. The guest's own system calls trap. The executor's are limited to
// its memory and its three descriptors, it has no privileges, and a watcher ends it if it takes too
// much memory or time.
package executor

//go:generate go run ../../../internal/freestanding c executor.elf

// Package cpu describes an x86-64 processor in terms that hold from one machine to the next: its
// features by name, and its vector registers in one layout.
package cpu

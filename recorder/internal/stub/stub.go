// Package stub holds the library that runs inside a recorded process, and the Go side of the
// protocol that it speaks. Its source is in c/, starting at boot.c.
package stub

import _ "embed"

//go:generate go run ../../../internal/freestanding c stub.elf

// Image is the stub, as a program that the kernel can execute.
//
//go:embed stub.elf
var Image []byte

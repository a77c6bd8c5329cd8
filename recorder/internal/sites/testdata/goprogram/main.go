// This program links the system calls of Go's runtime.
package main

import (
	"os"
	"time"
)

func main() {
	time.Sleep(time.Millisecond)
	_, _ = os.Stdout.WriteString("awake\n")
}

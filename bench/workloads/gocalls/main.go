// Gocalls times loops of getppid from Go, whose system call sites differ from a C library's.
// Each input line "getppid COUNT" is answered with the nanoseconds that COUNT calls took.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var count int
		if _, err := fmt.Sscanf(lines.Text(), "getppid %d", &count); err != nil {
			log.Fatalf("%q: %v", lines.Text(), err)
		}
		start := time.Now()
		for range count {
			os.Getppid()
		}
		fmt.Println(time.Since(start).Nanoseconds())
	}
}

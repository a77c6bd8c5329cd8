// Gocalls prints its own entries and exits, as goroutines take turns, stacks grow and panics unwind.
package main

import (
	"fmt"
	"runtime"
	"strings"
)

var log []string

func note(mark, name string) { log = append(log, mark+" main."+name) }

func deep(levels int) (padding [40]int) {
	note(">", "deep")
	if levels > 0 {
		padding = deep(levels - 1)
	} else {
		runtime.GC()
	}
	note("<", "deep")
	return padding
}

func fail(levels int) {
	note(">", "fail")
	if levels == 0 {
		panic("planted")
	}
	fail(levels - 1)
}

func rescue() {
	note(">", "rescue")
	defer func() {
		_ = recover()
		for range 3 {
			note("<", "fail")
		}
		note("<", "rescue")
	}()
	fail(2)
}

func echo(turns chan int, done chan struct{}) {
	for range turns {
		deep(200)
		turns <- 0
	}
	close(done)
}

func main() {
	for range 3 {
		turns, done := make(chan int), make(chan struct{})
		go echo(turns, done)
		for range 2 {
			turns <- 0
			<-turns
			deep(3)
		}
		close(turns)
		<-done
		rescue()
	}
	fmt.Println(strings.Join(log, "\n"))
}

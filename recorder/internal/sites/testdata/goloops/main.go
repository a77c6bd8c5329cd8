// This program spins, faults on purpose, and keeps the collector busy.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"
)

type node struct {
	Next  *node
	Value [4]int
}

//go:noinline
func spin(done *atomic.Bool) (laps int) {
	for !done.Load() {
		laps++
	}
	return laps
}

// walk ends by dereferencing nil.
//
//go:noinline
func walk(n *node, sum *int) {
	for {
		*sum += n.Value[3]
		n = n.Next
	}
}

func total(list *node) (sum int) {
	defer func() { fmt.Println(recover()) }()
	walk(list, &sum)
	return sum
}

func main() {
	var done atomic.Bool
	time.AfterFunc(time.Millisecond, func() { done.Store(true) })
	spin(&done)

	var list *node
	digest := sha256.New()
	for i := range 500 {
		list = &node{list, [4]int{3: i}}
		text, _ := json.Marshal(list)
		digest.Write(text)
	}
	fmt.Printf("%d %x\n", total(list), digest.Sum(nil))
}

// Scenarios for Go. A line that may differ from run to run starts with a tilde.
package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func main() {
	map[string]func(){"chance": chance, "collect": collect, "crash": crash}[os.Args[1]]()
}

func chance() {
	fmt.Println("~", rand.Text(), time.Now().UnixNano(), new(int))
	order := make(chan int, 8)
	for n := range map[int]bool{1: true, 2: true, 3: true, 4: true} {
		go func() {
			time.Sleep(time.Millisecond)
			order <- n
		}()
	}
	fmt.Println("~", <-order, <-order, <-order, <-order)
	out, err := exec.Command("echo", "from a child").Output()
	fmt.Printf("%q %v\n", out, err)
	fmt.Fprintln(os.Stderr, "~", rand.Text())
	os.Exit(3)
}

// collect needs the runtime's preemption signals: its loops make no calls.
func collect() {
	var stop atomic.Bool
	var laps [2]int
	var spinners sync.WaitGroup
	for i := range laps {
		spinners.Go(func() {
			for !stop.Load() {
				laps[i]++
			}
		})
	}
	for range 5 {
		time.Sleep(time.Millisecond)
		runtime.GC()
	}
	stop.Store(true)
	spinners.Wait()
	fmt.Println("~", laps)
}

var nowhere *int

func crash() {
	fmt.Println("~", rand.Text())
	fmt.Println(*nowhere)
}

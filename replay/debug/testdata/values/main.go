// This program prints expressions with their values, and then holds their variables at one line.
// It is for Go 1.20 too.
package main

import (
	"errors"
	"fmt"
	"os"
)

type Base struct{ ID int }

type Item struct {
	*Base
	Name  string
	Price float64
}

var limit = 40

//go:noinline
func scale(n int) int { return n * len(os.Args) }

//go:noinline
func sign(n int) int {
	if n < 0 {
		n = scale(n)
	}
	if n > 3 && scale(n) > 9 {
		return 1
	}
	return n + 1 // returns
}

func clamp(n int) int {
	if n < 0 {
		return 0
	}
	return scale(n)
}

//go:noinline
func fold(n int) int {
	t := clamp(n) // forks
	if t > 2 {
		t = 1
	}
	return t + clamp(-n)
}

func main() {
	small, large, growing := map[string]int{"a": 1, "b": 2}, map[int]string{}, map[int]int{}
	for i := 0; i < 3000; i++ {
		large[i] = fmt.Sprint("n", i)
	}
	delete(large, 7)
	for i := 0; i < 833; i++ { // at which a map of buckets has just begun to move
		growing[i] = -i
	}
	bulky, mixed := map[float64][40]int{0.1: {39: 9}}, map[any]bool{"1": false, 1: true}
	var none map[int]int
	item, list := &Item{&Base{7}, "nut", 0.1}, make([]int16, 3, 8)
	list[2] = -300
	var boxed, zero, hollow any = 5, 0, (*Item)(nil)
	failure, tiny, short := errors.New("no"), uint8(200), float32(0.1)

	show := func(expression string, value any) { fmt.Printf("%s\t%v\n", expression, value) }
	show(`small["b"]`, small["b"])
	show(`len(large) + len(none)`, len(large)+len(none))
	show(`large[0] + large[2999] == "n0n2999"`, large[0]+large[2999] == "n0n2999")
	show(`growing[0] + growing[400] + growing[832]`, growing[0]+growing[400]+growing[832])
	show(`bulky[0.1][39]`, bulky[0.1][39])
	show(`mixed[1] && !mixed["1"]`, mixed[1] && !mixed["1"])
	show(`none == nil`, none == nil)
	show(`item.ID * limit / 3`, item.ID*limit/3)
	show(`(*item).Name[1]`, (*item).Name[1])
	show(`item.Price == 0.1`, item.Price == 0.1)
	show(`item.Price + 0.2`, item.Price+0.2)
	show(`short * 3`, short*3)
	show(`short == 0.1`, short == 0.1)
	show(`tiny + 100`, tiny+100)
	show(`^tiny`, ^tiny)
	show(`list[2] * 200`, list[2]*200)
	show(`cap(list) - len(list)`, cap(list)-len(list))
	show(`boxed == 5`, boxed == 5)
	show(`zero == nil || hollow == nil`, zero == nil || hollow == nil)
	show(`nil != failure`, nil != failure)
	fmt.Fprintln(os.Stderr, sign(-1), sign(0), sign(5), fold(-1), fold(0), fold(5)) // holds
}

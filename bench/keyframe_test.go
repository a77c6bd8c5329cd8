package main

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyKeyframesOfAGuestAtWorkCount(t *testing.T) {
	var k keyframes
	for _, e := range []event{
		{Time: 10, Kind: "keyframe"}, // while it fills its heap
		{Time: 100, Call: "write", Text: `write(1, "ready\n", 6) = 6`},
		{Time: 150, Kind: "keyframe"}, {Time: 153}, {Time: 160},
		{Time: 250, Kind: "keyframe"}, {Time: 257},
		{Time: 350, Kind: "keyframe"}, {Time: 390}, // while it reports
	} {
		k.add(e, 200)
	}
	if !slices.Equal(k.starts, []time.Duration{50, 150}) || !slices.Equal(k.pauses, []float64{3, 7}) {
		t.Errorf("got %+v", k)
	}
}

func TestEachKeyframeGetsItsLongestStall(t *testing.T) {
	stalls := []stall{{end: 90, length: 80}, {end: 104, length: 5}, {end: 150, length: 2}, {end: 309, length: 9}}
	if got, want := longestFrom([]time.Duration{100, 200, 300}, stalls), []float64{5, 0, 9}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

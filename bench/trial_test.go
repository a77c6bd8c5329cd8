package main

import (
	"slices"
	"testing"
	"time"
)

func TestEveryRoundHasEveryArmInChangingOrder(t *testing.T) {
	orders := make(map[[armCount]arm]bool)
	for round := range slices.Chunk(slices.Collect(turns(100, armCount)), int(armCount)) {
		orders[[armCount]arm(round)] = true
		if slices.Sort(round); !slices.Equal(round, []arm{native, control, recorded, straced, underRR}) {
			t.Fatalf("a round has the arms %v", round)
		}
	}
	if len(orders) < 2 {
		t.Errorf("the order never changes: %v", orders)
	}
}

func TestSummarizeDividesByEachArmsOperations(t *testing.T) {
	contestants := make([]*contestant, armCount)
	for a := range contestants {
		contestants[a] = &contestant{
			timings:  []timing{{operations: 10 * (a + 1)}, {operations: 10 * (a + 1)}},
			cpuMarks: []time.Duration{1000, 1600, 4600},
		}
	}
	r := summarize(contestants, footprint{logs: 120, programs: 5000})
	if got, want := r.cpu[recorded], []float64{20, 100}; !slices.Equal(got, want) {
		t.Errorf("CPU per operation = %v, want %v", got, want)
	}
	if r.logBytes != 2 {
		t.Errorf("log bytes per operation = %v, want 2", r.logBytes)
	}
}

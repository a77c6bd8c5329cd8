package main

import "testing"

func TestVerdict(t *testing.T) {
	for want, e := range map[string]estimate{
		"met":          {value: 120, low: 100, high: 150},
		"inconclusive": {value: 140, low: 120, high: 160},
		"MISSED":       {value: 170, low: 151, high: 190},
	} {
		if got := verdict(e, 150); got != want {
			t.Errorf("verdict(%+v) = %q, want %q", e, got, want)
		}
	}
}

func TestRowJudgesTheRecordedArmAgainstNative(t *testing.T) {
	s := samples{native: {500, 500}, control: {505, 505}, recorded: {600, 600}, straced: {9000, 9000}}
	got := comparison{label: "mean", relation: ratio, target: 1.10}.row(s)
	want := row{
		label:   "mean",
		cells:   [armCount]string{"500 ns", "1.010 [1.010, 1.010]", "1.200 [1.200, 1.200]", "18.0 [18.0, 18.0]"},
		verdict: "1.10: MISSED",
	}
	if got.estimates = want.estimates; got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestWorstRowComparesWithinRounds(t *testing.T) {
	s := samples{native: {1e6, 9e6}, control: {0.5e6, 8e6}, recorded: {26e6, 30e6}, straced: {2e6, 11e6}}
	got := comparison{label: "max", relation: excess, target: 20e6}.worstRow(s)
	want := row{
		label:   "max",
		cells:   [armCount]string{"9.0 ms", "-500.0 us", "+25.0 ms", "+2.0 ms"},
		verdict: "+20.0 ms: MISSED",
	}
	if got.estimates = want.estimates; got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestFiguresAreJudgedByTheWorst(t *testing.T) {
	got := figure{"pause", formatNanoseconds, 5e6}.spreadRow([]float64{1e6, 6e6, 2e6})
	if got.cells[recorded] != "2.0 ms / 6.0 ms" || got.verdict != "5.0 ms: MISSED" {
		t.Errorf("got %v", got)
	}
	if none, one := faultRow("gaps", 0), faultRow("gaps", 1); none.verdict != "0: met" || one.verdict != "0: MISSED" {
		t.Errorf("got %v and %v", none, one)
	}
}

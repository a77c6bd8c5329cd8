package main

import "testing"

func TestVerdict(t *testing.T) {
	for want, e := range map[string]estimate{
		"met":                  {value: 120, low: 100, high: 150},
		"met, within noise":    {value: 140, low: 120, high: 160},
		"MISSED, within noise": {value: 160, low: 140, high: 180},
		"MISSED":               {value: 170, low: 151, high: 190},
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
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

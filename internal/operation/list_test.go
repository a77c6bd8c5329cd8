package operation

import (
	"slices"
	"testing"
)

// statusLists has how many statuses each stands for, or 0 if it is refused.
var statusLists = map[string]int{
	"500": 1, "5xx": 100, "40X, 0": 11, "404,5xx": 101,

	"": 0, "5": 0, "xxx": 0, "5x": 0, "5x0": 0, "099": 0, "5000": 0, "500,": 0, "+50": 0, "5xxx": 0,
}

func TestParseStatuses(t *testing.T) {
	for text, want := range statusLists {
		if got, err := parseStatuses(text); len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %d", text, got, err, want)
		}
	}
}

func FuzzParseStatuses(f *testing.F) {
	for text := range statusLists {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseStatuses(text)
		if err == nil && (len(got) == 0 || slices.Max(got) > 999) {
			t.Errorf("%q gives %v", text, got)
		}
	})
}

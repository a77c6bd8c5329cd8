package when

import (
	"testing"
	"time"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*3600))

// durations has -1 for text that is refused.
var durations = map[string]time.Duration{
	"0": 0, "250ms": 250 * time.Millisecond, "2d": 2 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour,

	"": -1, "5": -1, "d": -1, "-1s": -1, "1d5": -1, "1d-1h": -1, "1h2d": -1, "1e3d": -1, "99999999d": -1,
}

// times has "" for text that is refused.
var times = map[string]string{
	"now": "2026-03-10T10:00:00Z", "10m": "2026-03-10T09:50:00Z", "2d ago": "2026-03-08T10:00:00Z",
	"2026-03-01": "2026-02-28T22:00:00Z", "2026-03-01 14:05": "2026-03-01T12:05:00Z",
	"2026-03-01 14:05:06.250": "2026-03-01T12:05:06.25Z", "2026-03-01T14:05:00-01:00": "2026-03-01T15:05:00Z",
	"11:30": "2026-03-10T09:30:00Z", "12:00:01": "2026-03-09T10:00:01Z",

	"": "", "yesterday": "", "25:00": "", "2026-13-01": "", "0001-01-01": "",
}

func TestDuration(t *testing.T) {
	for text, want := range durations {
		if got, err := Duration(text); got != max(want, 0) || (err != nil) != (want < 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestAround(t *testing.T) {
	for text, want := range times {
		for suffix, wantWindow := range map[string]time.Duration{"": 0, "±5s": 5 * time.Second, " +- 1d": day, "+/-1m": time.Minute} {
			got, window, err := Around(text+suffix, now)
			if (err != nil) != (want == "") || err == nil && (got.UTC().Format(time.RFC3339Nano) != want || window != wantWindow) {
				t.Errorf("%q: got %v, %v, %v; want %s", text+suffix, got, window, err, want)
			}
		}
	}
}

func FuzzDuration(f *testing.F) {
	for text := range durations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Duration(text)
		if again, err2 := Duration(d.String()); err == nil && (err2 != nil || again != d) {
			t.Errorf("%q gives %v, which gives %v, %v", text, d, again, err2)
		}
	})
}

func FuzzAround(f *testing.F) {
	for text := range times {
		f.Add(text)
		f.Add(text + "±1m")
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, window, err := Around(text, now)
		if err == nil && (window < 0 || !time.Unix(0, got.UnixNano()).Equal(got)) {
			t.Errorf("%q gives %v ± %v", text, got, window)
		}
	})
}

package logs

import (
	"strings"
	"testing"
)

func TestASlowReaderLosesTheOldest(t *testing.T) {
	var r Ring
	_, _, grown := r.Since(0)
	for range 100 {
		r.Add("i", strings.Repeat("x", maxLine))
	}
	r.Add("i", "last")
	<-grown
	if lines, next, _ := r.Since(1); next != 101 || len(lines) > maxBytes/maxLine+1 || lines[len(lines)-1].Text != "last" {
		t.Errorf("%d lines are left of %d", len(lines), next)
	}
}

func FuzzWriter(f *testing.F) {
	f.Add("one\ntw", "o\n\nthree")
	f.Add(strings.Repeat("x", maxLine-1), "yz\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		if len(first+second) > 2*maxLine || strings.Count(first+second, "\n") > 1000 {
			t.Skip("the ring would drop some")
		}
		var r Ring
		w := r.Writer("i")
		_, _ = w.Write([]byte(first))
		_, _ = w.Write([]byte(second))
		_ = w.Close()
		lines, _, _ := r.Since(0)
		got := ""
		for _, line := range lines {
			if got += line.Text; len(line.Text) > maxLine || strings.Contains(line.Text, "\n") {
				t.Errorf("a line is %.100q", line.Text)
			}
		}
		if got != strings.ReplaceAll(first+second, "\n", "") || len(lines) < strings.Count(first+second, "\n") {
			t.Errorf("the %d lines have %.100q", len(lines), got)
		}
	})
}

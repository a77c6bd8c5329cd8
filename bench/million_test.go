package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestOrdersAllDiffer(t *testing.T) {
	seen := make(map[string]bool)
	for n := range 1000 {
		o := newOrder(n)
		for _, text := range []string{o.target, o.callID, o.body} {
			if seen[text] {
				t.Fatalf("order %d repeats %q", n, text)
			}
			seen[text] = true
		}
		if got, ok := orderNumber(o.target); !ok || got != n || o != newOrder(n) {
			t.Fatalf("order %d cannot be made again from %q", n, o.target)
		}
		if json.Valid([]byte(o.body)) != (o.status == http.StatusOK) {
			t.Fatalf("order %d expects status %d for %s", n, o.status, o.body)
		}
	}
}

func TestChaptersEndWithTheLastRequestBeforeAKeyframe(t *testing.T) {
	var c chapters
	for line := range strings.SplitSeq(`1:7 9 0.1 read(4, "POST /orders/1/4f"..., 4096) = 230
1:8 9 0.1 read(3, "POST /orders/0/9c"..., 4096) = 230
1:9 9 0.2 --- keyframe ---
1:11 9 0.2 write(1, "INFO handling POST /orders/7/e1"..., 60) = 60
1:12 9 0.3 --- keyframe ---
1:14 9 0.3 read(3, "POST /orders/4/b2"..., 4096) = 230
1:15 9 0.3 read(4, "POST /orders/5"..., 4096) = 230`, "\n") {
		must(t, c.addLine([]byte(line)))
	}
	c.cut()
	if want := []chapter{{0, 1}, {2, 4}}; !slices.Equal(c.done, want) {
		t.Errorf("got %v, want %v", c.done, want)
	}
}

func TestSampleHasTheHardCalls(t *testing.T) {
	var all []chapter
	calls := 0
	for length := 1000; length < 1100; length++ {
		all = append(all, chapter{calls, calls + length - 1})
		calls += length
	}
	got := sample(all, calls)
	for _, want := range []int{0, calls - 1, all[len(all)-farthestInSample].last} {
		if !slices.Contains(got, want) {
			t.Errorf("%v lacks %d", got, want)
		}
	}
	if len(got) != sampleSize || !slices.Equal(got, sample(all, calls)) {
		t.Errorf("%v is not a repeatable sample of %d", got, sampleSize)
	}
	if got := sample([]chapter{{0, 2}}, 3); !slices.Equal(got, []int{0, 1, 2}) {
		t.Errorf("the sample of three calls is %v", got)
	}
}

//go:build linux && amd64

package golang

import (
	"testing"

	"github.com/reprise-faas/reprise/recording"
)

func TestTheWatchersByteNamesNoCaller(t *testing.T) {
	read := func(fd, size uint64) recording.Event {
		return recording.Event{Effects: []recording.Effect{{Op: recording.Received, Offset: fd, Size: size}}}
	}
	events := []recording.Event{read(7, 1), read(8, 50), read(7, 99), read(7, 99)}
	for last, want := range map[uint64]int{10: 0, 12: 2, 99: 2} {
		if got := readOfRequest(events, recording.Span{Descriptor: 7, First: 10, Last: last}); got != want {
			t.Errorf("a request up to event %d is read at %d, want %d", last, got, want)
		}
	}
}

package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording"
)

func callCells(r *operation.Call) (cells, notes []string) {
	const shownLines = 3
	status := "-"
	if r.Status != 0 {
		status = strconv.Itoa(r.Status)
	}
	if r.Detail != "" {
		notes = append(notes, string(r.Outcome)+": "+r.Detail)
	}
	if !r.Recorded {
		notes = append(notes, "cannot be replayed: "+r.Missing)
	}
	for _, line := range r.Lines[:min(len(r.Lines), shownLines)] {
		notes = append(notes, "| "+line)
	}
	if len(r.Lines) > shownLines {
		notes = append(notes, fmt.Sprintf("and %d more", len(r.Lines)-shownLines))
	}
	return []string{
		r.ID.String(), localTime(r.Started), r.Function, status, string(r.Outcome), roundDuration(r.Duration).String(),
		cmp.Or(r.CallID, "-"), strings.TrimSpace(r.Method + " " + r.Path),
	}, notes
}

func gapCells(r recording.Interruption) (cells, notes []string) {
	log := "all"
	if r.Log != 0 {
		log = strconv.Itoa(int(r.Log))
	}
	return []string{localTime(r.From), localTime(r.Until), r.Function, r.Recording.String(), log, r.Reason}, nil
}

func recordingCells(r *operation.Recording) (cells, notes []string) {
	if r.Died {
		notes = append(notes, "its recorder died")
	}
	if r.Pinned {
		notes = append(notes, "pinned")
	}
	return []string{r.ID.String(), localTime(r.Started), localTime(r.Ended), r.Function, strconv.Itoa(r.Calls), strings.Join(r.Command, " ")}, notes
}

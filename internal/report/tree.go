package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

// A Relative is a call in a tree of calls between functions. It has no Function if it is not recorded, or
// the reader may not see it.
type Relative struct {
	ID        uuid.UUID         `json:"id"`
	Parent    uuid.UUID         `json:"parent,omitzero"`
	Depth     int               `json:"depth"`
	Namespace string            `json:"namespace,omitempty"`
	Function  string            `json:"function,omitempty"`
	Status    int               `json:"status,omitempty"`
	Outcome   recording.Outcome `json:"outcome,omitempty"`
	Duration  time.Duration     `json:"durationNs,omitempty"`
}

func (r *Report) treeLines() (lines []string) {
	for _, call := range r.Tree {
		about := "not recorded, or in a namespace that is closed to you"
		if call.Function != "" {
			about = fmt.Sprintf("%s: %s, status %d, %v", call.Function, call.Outcome, call.Status, round(call.Duration))
		}
		if call.ID == r.ID {
			about += "  <- this one"
		}
		lines = append(lines, fmt.Sprintf("%s%s  %s", strings.Repeat("  ", min(max(call.Depth, 0), 20)), call.ID, about))
	}
	return lines
}

// Package catalog encodes the invocations and interruptions of one commit.
//
// A catalog is a table with a row for each invocation, stored column by column: like values
// compress well together, and a search reads only the columns that it asks about. A column holds
// either a number or a text for each row. What nobody searches by is packed into a text as a record.
// The function and the recording are not in a catalog, since its link names them.
//
// A catalog holds callers' data, so its owner compresses and seals it. Its Summary holds none.
// docs/catalog-format.md has the bytes.
package catalog

import (
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/recording"
)

const version = 1

// A Column is one of a catalog's columns. The values are stored.
type Column int

// The columns.
const (
	IDs           Column = iota // 16 bytes for each row
	Interruptions               // records that belong to no row

	Started // in nanoseconds since 1970
	FirstEvent
	Duration
	Status
	Outcome
	Log

	Method
	Target
	CallID
	Traceparent
	Detail
	Missing
	place   // a record: the spans, the last event, and for some the stream and the parent
	moments // a record: the timeline, without the text of log lines
	Lines   // the log lines, each followed by a newline

	Columns // how many there are
)

func (c Column) holdsNumbers() bool { return c >= Started && c < Method }
func (c Column) holdsTexts() bool   { return c >= Method }

// rises is true of columns that store the difference from the previous row.
func (c Column) rises() bool { return c == Started || c == FirstEvent }

// outcomes is indexed by the values of the Outcome column.
var outcomes = []recording.Outcome{
	recording.OutcomeUnknown, recording.OutcomeOK, recording.OutcomeError, recording.OutcomeCrash,
	recording.OutcomeTimeout, recording.OutcomeKilled, recording.OutcomeRunning,
}

// OutcomeOf interprets a value of the Outcome column.
func OutcomeOf(code int64) recording.Outcome {
	if code < 0 || code >= int64(len(outcomes)) {
		return recording.OutcomeUnknown
	}
	return outcomes[code]
}

func codeOf(o recording.Outcome) int64 { return int64(max(0, slices.Index(outcomes, o))) }

func isLine(k recording.MomentKind) bool {
	return k == recording.MomentStdout || k == recording.MomentStderr
}

// The flags of a moment.
const (
	guessed = 1 << iota
	hasObject
	hasInvocation
)

var errMalformed = fmt.Errorf("a catalog is %w", recording.ErrCorrupt)

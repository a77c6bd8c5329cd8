package debug

// A Frame is a call of the user's own code that has not returned.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// Stacks returns, for events of the target's log, the frames that have led to each, the innermost first. An
// event that none has led to is left out, as are all of a program that is not Python, Node.js or Go.
//
// If a thread works for the request with none of the user's frames, as a pool's does, they are those of the
// thread that got the request. For Node.js they are those of the last line that ran before the event.
func Stacks(t Target, events []uint64) (map[uint64][]Frame, error) { return stacks(t, events) }

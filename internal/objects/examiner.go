package objects

import "github.com/reprise-faas/reprise/recording"

// A Verdict says what an exchange was.
type Verdict struct {
	Use    *recording.ObjectUse // nil if it is no transfer of an object
	Writes bool
	// Name, if not empty, says that the response's body, of Content-Length bytes, is the Object source
	// with this name from Use.Offset on.
	Name string
}

// ExaminerConfig describes the function whose traffic is examined.
type ExaminerConfig struct {
	Environ []string
	// Keep stores content as a File source of the recording, and returns its name.
	Keep func(content []byte) (file string, err error)
}

// An Examiner recognises a function's transfers of objects.
type Examiner struct{}

// NewExaminer returns an Examiner.
func NewExaminer(ExaminerConfig) *Examiner { return &Examiner{} }

// Examine is called with each outbound exchange, in order, once the response's head is known.
func (e *Examiner) Examine(Exchange) Verdict { return Verdict{} }

// Close ends the work in the background.
func (e *Examiner) Close() {}

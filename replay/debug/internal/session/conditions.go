//go:build linux && amd64

package session

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

var comparison = regexp.MustCompile(`^\s*([A-Za-z_]\w*)\s*(===?|!==?|<=?|>=?)\s*(-?[1-9]\d{0,14}|0)\s*$`)

// evaluateCondition compares a variable with a whole number itself. That is the usual way to pick one pass
// of a loop, means the same in each language, and takes no diversion.
func evaluateCondition(frame program.Frame, condition string) (bool, error) {
	if match := comparison.FindStringSubmatch(condition); match != nil {
		variable, err := frame.Evaluate(match[1])
		left, notWhole := strconv.Atoi(variable.Text)
		if right, _ := strconv.Atoi(match[3]); err == nil && notWhole == nil && slices.Contains([]string{"int", "number"}, variable.Type) {
			operator := match[2]
			return map[int]bool{
				-1: strings.ContainsAny(operator, "<!"), 0: strings.Contains(operator, "=") && operator[0] != '!', 1: strings.ContainsAny(operator, ">!"),
			}[cmp.Compare(left, right)], nil
		}
	}
	value, err := frame.Evaluate(condition)
	return value.True, err
}

// skipFalse wraps a visitor of a backward search. Going back to each hit in turn is slow, so their conditions
// are tried in the order of time, a batch at once, and the visitor gets only those that may stop. flush
// gives it the last batch.
func (s *Session) skipFalse(p placed, visit func(program.Hit) (bool, error)) (wrapped func(program.Hit) (bool, error), flush func() (bool, error)) {
	const largest = 2048
	var batch []program.Hit
	flush = func() (bool, error) {
		var kept []program.Hit
		for _, h := range slices.Backward(batch) {
			if passes, err := s.passes(p, h); err != nil {
				return false, err
			} else if !passes {
				kept = append(kept, h)
			}
		}
		batch = batch[:0]
		for _, h := range slices.Backward(kept) {
			if done, err := visit(h); done || err != nil {
				return done, err
			}
		}
		return false, nil
	}
	size := 1
	return func(h program.Hit) (bool, error) {
		if batch = append(batch, h); len(batch) < size {
			return false, nil
		}
		size = min(2*size, largest)
		return flush()
	}, flush
}

// passes reports whether each breakpoint at a hit has a condition that is false.
func (s *Session) passes(p placed, h program.Hit) (bool, error) {
	for _, b := range p.in(h.Path) {
		if b.Line != h.Line || h.Minor {
			continue
		} else if b.Condition == "" {
			return false, nil
		}
		frame, err := s.frameAt(h)
		if err != nil {
			return false, err
		} else if holds, err := evaluateCondition(frame, b.Condition); holds || err != nil {
			return false, nil
		}
	}
	return true, nil
}

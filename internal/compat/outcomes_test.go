//go:build linux && amd64

package compat

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Suites report as Go's -test.v=test2json does. The control character tells a suite's own lines
// from those of subprocesses that it quotes.
var (
	outcomeLine = regexp.MustCompile(`\x16 *--- (PASS|FAIL|SKIP): (\S+)`)
	lastLine    = regexp.MustCompile(`\x16(PASS|FAIL)\n`)
)

// outcomes maps the name of a test to PASS, FAIL or SKIP.
type outcomes map[string]string

func parseOutcomes(output string) outcomes {
	o := outcomes{}
	for _, match := range outcomeLine.FindAllStringSubmatch(output, -1) {
		o[match[2]] = match[1]
	}
	return o
}

func (o outcomes) of(test string) string { return cmp.Or(o[test], "not run") }

func (o outcomes) counts() map[string]int {
	counts := map[string]int{}
	for _, outcome := range o {
		counts[outcome]++
	}
	return counts
}

// differing returns the tests that ended otherwise in the other run, or ran in only one.
func (o outcomes) differing(other outcomes) []string {
	all := maps.Clone(o)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(test string) bool { return o[test] == other[test] })
}

var differenceRow = regexp.MustCompile("(?m)^\\| *`([^`]+)` *\\| *`([^`]+)` *\\| *[^|\\s]")

// knownDifferences maps a suite to the tests that the documentation lists, with a reason.
type knownDifferences map[string][]string

func parseKnownDifferences(markdown string) knownDifferences {
	known := knownDifferences{}
	for _, row := range differenceRow.FindAllStringSubmatch(markdown, -1) {
		known[row[1]] = append(known[row[1]], row[2])
	}
	return known
}

// has lets a row omit a Python test's module and class, and cover a Go test's subtests.
func (k knownDifferences) has(suite, test string) bool {
	return slices.ContainsFunc(k[suite], func(listed string) bool {
		return test == listed || strings.HasSuffix(test, "."+listed) || strings.HasPrefix(test, listed+"/")
	})
}

func TestOutcomesAreComparedByName(t *testing.T) {
	needLong(t)
	native := parseOutcomes("\x16--- PASS: Same (0.1s)\n\x16    --- PASS: Same/sub (0s)\n\x16--- SKIP: Lost (0s)\n")
	recorded := parseOutcomes("\x16--- PASS: Same (0.2s)\n--- FAIL: Same (quoted)\n" +
		"\x16    --- FAIL: Same/sub (0s)\n\x16--- PASS: New\n")
	if got, want := native.differing(recorded), []string{"Lost", "New", "Same/sub"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyListedDifferencesAreKnown(t *testing.T) {
	needLong(t)
	known := parseKnownDifferences("| `os` | `test_a` | why |\n| `sync` | `TestB` | why |\n| `os` | `test_c` | |\n")
	for test, want := range map[[2]string]bool{
		{"os", "test.test_os.Class.test_a"}:  true,
		{"os", "test.test_os.Class.test_ab"}: false,
		{"os", "test.test_os.Class.test_c"}:  false, // it has no reason
		{"os", "TestB"}:                      false,
		{"sync", "TestB/sub"}:                true,
		{"sync", "TestBC"}:                   false,
	} {
		if got := known.has(test[0], test[1]); got != want {
			t.Errorf("has(%q) = %v, want %v", test, got, want)
		}
	}
}

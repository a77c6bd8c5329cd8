// Package e2etest runs the real reprise binary for black-box tests.
//
// A test binary calls Main from TestMain. The first test that needs reprise builds it, into a folder
// that every user may read. A Command then runs natively, recorded or replayed, always in a process
// group of its own, which is killed at a deadline and when the test ends.
//
// Three environment variables change what tests do:
//
//	CI=true              a missing tool or privilege fails a test, where it would be skipped
//	REPRISE_TEST_LONG=1  the slow tests run, and the others repeat more often
//	REPRISE_TEST_DENY=1  every run of reprise is denied the optional kernel features
package e2etest

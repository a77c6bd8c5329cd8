// Package e2elatency tests `reprise trace`, `reprise latency` and `reprise cache` as a user meets them.
//
// Each answer is compared with that of a witness which shares no code with Reprise: a program's own log,
// sys.setprofile, cachegrind, or a cause that the test has planted.
package e2elatency

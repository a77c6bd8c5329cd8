// Package compat tries Reprise on software that was written without it in mind. It holds only
// tests, which run when REPRISE_TEST_LONG=1; "make test-long" installs what they need.
//
// TestSuites runs CPython's and Go's own tests natively and then recorded, on one CPU and with no
// network but loopback. A test whose outcome differs must be listed in docs/compatibility.md.
//
// TestServers records HTTP servers under load, and replays each from its start and from a keyframe.
// TestServersInTheStore requires that each of their calls is listed, and replays some by their ids.
// With -short they send fewer requests. The servers under testdata all print the same lines:
//
//	listening on ADDRESS
//	PID served COUNT digest DIGEST      after every hundredth response of that process
//	PID finished COUNT digest DIGEST    after SIGTERM
//
// The digest is the sum of the CRC-32 of each response body. A sum does not depend on order, so
// the client can check it. Each body holds the time or a random number, so a replay prints the same
// digest only by computing every response again.
package compat

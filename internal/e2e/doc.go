// Package e2e tests the reprise binary from outside, as its users meet it.
//
// Most tests are scenarios: a tiny program from testdata runs natively, recorded and replayed, and
// the three runs must agree. A fixture starts each line that may differ between runs with a tilde.
// Such lines are left out when a recorded run is compared with a native one, and never when it is
// compared with its replay. Package e2etest has the harness, and lists its environment variables.
package e2e

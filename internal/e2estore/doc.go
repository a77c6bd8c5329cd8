// Package e2estore tests the store as its users meet it: through the reprise binary alone, with real
// servers as functions and a real S3 server as the bucket. It holds only tests.
//
// A site is one machine's data folder and settings. A function is a server that is being recorded
// there. Each call to it has an X-Call-Id of its own, and its caller keeps what it got and when. That
// is the truth against which ls and replay are judged: no replay is ever tried twice.
//
// With REPRISE_TEST_LONG=1 the faults are more numerous, more calls are replayed, and the functions
// come in three languages. Package e2etest has the harness, and lists its other variables.
package e2estore

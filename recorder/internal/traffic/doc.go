// Package traffic finds invocations in what guests send and receive.
//
// The supervisor tells a Process what its guest did, in the order of its log. Each connection has two
// streams, which follow the framing of HTTP/1.x and keep no bodies. On an inbound connection a request
// opens a call, and the end of its response, of the connection or of the process finishes it. The call
// is then held for a moment, since access logs are printed after the response, and is emitted. One that
// takes long is also emitted while it runs.
//
// Log lines, outbound exchanges and child processes are moments. A guest does not say for which call
// it is working, so that is inferred: see cause.go.
//
// All input is untrusted, and all state is bounded by the limits below. A Tracker and its Processes are
// for one goroutine. They keep no slice that they are given.
package traffic

import "time"

const (
	maxDescriptors = 8192 // in all; beyond it idle connections are forgotten, and are recognised again later
	maxCalls       = 8192 // under way, in all
	maxHeld        = 1024 // finished calls that wait for late moments
	maxExchanges   = 64   // pipelined on an outbound connection
	maxThreads     = 8192 // of a process
	maxExpected    = 4096 // children that have not been met yet
	maxLoose       = 256  // guesses of a thread that can still be corrected

	maxTarget     = 2048
	maxIdentifier = 256      // X-Call-Id, traceparent and Host
	maxKeptHead   = 32 << 10 // of an outbound message, for Config.Objects

	maxText          = 4096      // of a moment
	maxMoments       = 1000      // of a call, which keeps its first and its last
	maxCallBytes     = 256 << 10 // likewise
	maxTimelineBytes = 8 << 20   // of all calls; beyond it each gets only minCallBytes
	minCallBytes     = 2 << 10

	listAfter       = 2 * time.Second        // a call is emitted as running
	maxListInterval = 5 * time.Minute        // and again, if it has changed
	holdFor         = 250 * time.Millisecond // a finished call takes moments

	// A caller that only closes its sending side does so with its request. One that gives up waits first.
	// To the server they look the same.
	halfCloseWithin = 250 * time.Millisecond
)

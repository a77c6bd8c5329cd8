// Package diversion runs a throw-away fork of a replay that is free to do what the recording did not.
//
// The log cannot answer such a guest event by event, so this package is a small kernel. It keeps the
// guest's memory, threads and futexes itself, and runs one thread at a time until that waits. Every
// other system call goes to a World. The simplest refuses them all, which will do for calling a
// function. A Script finds each call's counterpart among a scene's events, gives the recorded answer at
// the new addresses, and compares what is sent with what was sent.
//
// Nothing here is exact, and nothing leaves the sandbox.
package diversion

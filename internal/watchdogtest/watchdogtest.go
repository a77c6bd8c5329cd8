// Package watchdogtest builds a stand-in for the OpenFaaS watchdogs, which are not Go modules that a
// test could build.
//
// The program, in the folder fwatchdog, takes the watchdogs' variables. With mode set to http, streaming
// or serializing it behaves as of-watchdog, and with no mode as the classic watchdog. It shares no code
// with the record dispatcher, so that each can check the other.
package watchdogtest

// Loopback is a variable that the real watchdogs lack. A test sets it unless it has a network namespace
// of its own, as the program otherwise listens on every interface.
const Loopback = "listen_host=127.0.0.1"

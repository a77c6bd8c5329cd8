// Package dispatch is the record dispatcher: a container's first process at granularity function.
//
// It takes the place of the image's watchdog or server, and is not recorded itself. For each call it has
// the launcher start a fresh process, which is. That process is either a command, which gets the request
// as the watchdogs give it, or an HTTP server, which gets one request and is killed. So a call's log, and
// the memory that a replay of it shows, hold no other caller's data.
//
// Where the container has a keeper of snapshots, each server is a copy that was restored before its call
// came. A lasting server can be such a copy too, and StandIn is then the process that waits for it.
package dispatch

// Package sched finds out which other processes take a function's CPU.
//
// A replay cannot know that, so it is watched in production, but only in windows of some seconds: when an
// operator asks, or when a call has been unusually slow. For a window, an eBPF program reports each switch
// of tasks on the cores that guests use, and each moment at which a guest becomes ready to run. All cores
// share one buffer of a fixed size. If that fills, the window ends.
//
// The events are boiled down to stalls, which join the timelines of the calls that they fall into. So they are
// sealed, exported and erased with those. Nothing here can hold up a guest or the supervisor's loop.
package sched

//go:generate go tool bpf2go -target amd64 -tags linux -type event -type operation -output-stem programs kernel c/sched.c -- -Wall -Wextra -Wno-unused-parameter -Werror -I/usr/include/x86_64-linux-gnu

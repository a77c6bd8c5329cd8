// Package witness has the kernel watch a function, as a check on the stub.
//
// The stub shares the guest's memory, so a hostile guest can go around it or feed it lies. eBPF programs
// on tracepoints and cgroup hooks report instead what the kernel did for the processes of one cgroup: the
// programs that they ran, their peers, the files that they opened for writing, their changes of privilege,
// and a tally of each thread's other system calls. This package turns those reports into a
// testimony.Testimony. It judges nothing; an audit holds the testimony against the logs.
//
// The programs only observe. If a ring is full they count a loss, and the function goes on.
package witness

//go:generate go tool bpf2go -target amd64 -tags linux -type sighting -type identity -type tally -type treatment -output-stem programs kernel c/witness.c -- -Wall -Wextra -Werror -I/usr/include/x86_64-linux-gnu

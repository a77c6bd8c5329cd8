// Package shim is Reprise's containerd runtime, io.containerd.reprise.v1.
//
// It is containerd's own runc task service, with one step before each container: a supervisor is started
// on the host, and the container's specification is changed so that the processes to be recorded start
// through the stub. The image is not touched. If recording cannot be set up, the container runs without.
//
// The program that calls Run is also the supervisor, the keeper of snapshots, and the record dispatcher
// inside containers. So it must call recorder.RunHelper too.
package shim

// Run does the work of this process if containerd has started it as a shim, or a shim as one of
// those helpers. If ran is true, the program should exit.
func Run() (ran bool, err error) { return run() }

// Package snapshot starts a container's server from a CRIU image of an earlier one.
//
// Each container that wants this has a keeper: a copy of this program on the host, which its first
// process asks for every start of the server. With no snapshot yet, the server starts cold under the stub,
// freezes at its first accept, and is dumped. From then on the keeper restores copies into the container,
// and the keepers of later replicas find the snapshot in the data folder, where it is encrypted.
//
// Whatever fails, the first process is told why, says so in the function's log, and starts the server cold.
package snapshot

// Options describes a container.
type Options struct {
	// Dir is the folder that the container has at recorder.SandboxMount.
	Dir string
	// Home is the data folder.
	Home string
	// Identity holds all that tells this container from one whose snapshots would not do for it: its
	// function, image and configuration. If it is empty, snapshots are used only in this container.
	Identity string
	// Mounted are the files and folders of the host that the container sees, its secrets among them. What
	// they hold is part of its identity.
	Mounted []string
	// PerCall says that there is a copy for each call, and not just one.
	PerCall bool
}

// A Keeper takes and restores the snapshots of one container.
//
// It is a copy of the calling program, which must begin with RunHelper. That is a child process which is
// never waited for, so the caller has to reap its children, as a shim does.
type Keeper struct {
	attach func(pid int)
	close  func()
}

// Open starts one, before the container is created.
func Open(o Options) (*Keeper, error) { return open(o) }

// Attach names the container's first process, once that is in its namespaces and cgroups.
func (k *Keeper) Attach(pid int) { k.attach(pid) }

// Close ends the keeper, and the copy that it has restored, if any.
func (k *Keeper) Close() { k.close() }

// RunHelper does the work of this process if it is a keeper. If ran is true, the program should exit.
func RunHelper() (ran bool, err error) { return runHelper() }

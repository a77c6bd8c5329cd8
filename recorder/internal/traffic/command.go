package traffic

// Commanded reports, after Executed, that the process was started for one call, as a watchdog does it.
// Variables are its Http_* ones, each as NAME=VALUE. The request's body is its stdin, and the response's
// is what it and its descendants print to stream.
func (p *Process) Commanded(at Point, variables []string, stream int) {}

// Starved reports, before Ended, that the process was killed for want of memory.
func (p *Process) Starved() {}

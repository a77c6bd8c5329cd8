//go:build linux && amd64

package python

// Behind goes to just after an event, and returns its thread.
func (p *Program) Behind(event int) (thread uint64, err error) {
	return uint64(p.Events[event].Thread), p.Cursor.Seek(p.After(event))
}

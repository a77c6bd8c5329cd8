//go:build linux && amd64

package golang

// Behind goes to just after an event, and returns its goroutine.
func (p *Program) Behind(event int) (goroutine uint64, err error) {
	if err := p.Cursor.Seek(p.After(event)); err != nil {
		return 0, err
	}
	return p.goroutineOf(p.Events[event].Thread), nil
}

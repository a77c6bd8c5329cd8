package recording

import "encoding/binary"

// coreLabel is the Addr of a Saw that names a core. It is no address that a call could have been given.
const coreLabel = 1 << 63

// CoreNote returns the effect which says that an event's thread runs on a core from there on.
func CoreNote(core uint16) Effect {
	return Effect{Op: Saw, Addr: coreLabel, Data: binary.LittleEndian.AppendUint16(nil, core)}
}

// Core returns the core that an effect names, if it is such a note.
func (f *Effect) Core() (core uint16, ok bool) {
	if f.Op != Saw || f.Addr != coreLabel || len(f.Data) != 2 {
		return 0, false
	}
	return binary.LittleEndian.Uint16(f.Data), true
}

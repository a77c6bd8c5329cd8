package calls

// A Lane is a thread or a goroutine.
type Lane struct {
	Number int    // from 0, as they appear
	Thread uint32 // 0 for a goroutine
	Node   int32  // where it is now

	natives, scripts []frame
	// A goroutine's stack, which may move. Whatever else it runs on counts as deeper than all of that.
	low, high uint64
	// The stack of signal handlers, while one runs there. It is deeper still, wherever it lies.
	handlerStack, handlerStackSize uint64
}

// A frame is a call that has not returned.
type frame struct {
	// place is where a native frame has its return address, as given by Lane.place. For JavaScript it is the
	// frame pointer, and for Python the interpreter's own frame.
	place          int64
	began, idle    uint64
	node, function int32
	// others is how many frames of the other kind there were when it began.
	others    int32
	isHandler bool // of a signal
}

// maxFrames is more than fit into any stack that is not hostile.
const maxFrames = 1 << 20

func (l *Lane) place(sp uint64) int64 {
	switch {
	case sp-l.handlerStack < l.handlerStackSize:
		return int64(sp) - 2<<60
	case l.high != 0 && sp-l.low >= l.high-l.low:
		return int64(sp) - 1<<60
	}
	return int64(sp)
}

// locate sets Node, once a frame has gone.
func (l *Lane) locate() {
	switch n, s := len(l.natives), len(l.scripts); {
	case n > 0 && int(l.natives[n-1].others) == s:
		l.Node = l.natives[n-1].node
	case s > 0:
		l.Node = l.scripts[s-1].node
	default:
		l.Node = 0
	}
}

// A Span is a call from its entry to its exit.
type Span struct {
	Began, Ended uint64
	Lane         int32
	Function     int32

	weight uint64
}

// A Crossing is an entry or an exit.
type Crossing struct {
	At       uint64
	Lane     *Lane
	Function int32
	Depth    int // among the frames of its kind
	Exit     bool
	Assumed  bool // the call was under way at the start, or still is at the end
}

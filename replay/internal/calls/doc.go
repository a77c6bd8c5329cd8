// Package calls finds every function entry and exit of a replay, and changes nothing in it.
//
// The translator taps the first instruction of each function, and each return, with the stack pointer.
// That alone keeps a stack right through tail calls, longjmp and exceptions: a frame is over as soon as
// the stack pointer is seen above it. Functions are known from symbols, Go's table and unwind
// information, or else from the calls to them. One that a compiler has inlined is not seen.
//
// A lane is whatever has a stack: a thread, or a goroutine. Beside its native frames it has those of a
// script, which are found in the interpreter's or the compiled code's own bookkeeping. The two nest
// separately. In the tree of calls, a script function lies directly below the one that called it, and
// has the native functions that it calls as its leaves.
//
// Moments are counts of instructions. What they are in time is for the caller to say.
package calls

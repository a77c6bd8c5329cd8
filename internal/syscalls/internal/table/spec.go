// Package table describes every system call of x86-64 Linux.
//
// A row of Calls is a Spec: a support level, when the call may wait, and one
// Arg per argument. An Arg has two independent halves. Its Kind, Count and
// Size tell the stub which memory to log; its Format tells the printer how to
// show it. Calls that do many jobs, such as ioctl, have a Spec per selector.
//
// Sizes are the kernel's, not a C library's. One that is too small leaves
// written bytes out of the log and makes replay diverge, so each fixed size
// names its C type, and the tests compare it with the kernel's headers.
package table

// Support says what the stub does with a call.
type Support uint8

// The support levels.
const (
	Unknown  Support = iota
	Recorded         // runs, and its effects are logged
	Refused          // does not run: ENOSYS, or EINVAL for a variant
	Gap              // runs, and the recording has a gap
	Varies           // decided by the variant that Args[Operand] selects
)

// Waits says when a call can sleep for as long as another thread or process
// pleases. The stub lets other threads run during such a call.
type Waits uint8

// The conditions under which a call may wait.
const (
	Never      Waits = iota
	OnFD             // if the descriptor in the first argument can block
	UnlessZero       // unless the timeout in Args[Operand] is zero
	Maybe
)

// Kind says how a call uses the memory that an argument points to.
type Kind uint8

// The kinds of argument. "Count" stands for the value of the argument that
// Arg.Count names. A pointer of any kind may be null.
const (
	Value       Kind = iota // no memory, or input not worth noting
	String                  // NUL-terminated input
	In                      // input of Size bytes
	InSized                 // input of Count bytes
	Send                    // Count outgoing bytes
	SendIOV                 // outgoing bytes in Count iovecs
	SendMsg                 // outgoing bytes in a msghdr
	SendMmsg                // outgoing bytes in Count mmsghdrs, whose msg_len is written
	Out                     // Size bytes, read and written
	OutArray                // Count elements of Size bytes, read and written
	OutResult               // room for Count elements of Size bytes; the result says how many are written
	OutSocklen              // a buffer whose 32-bit length Count points to; both are written
	OutBits                 // Count bits in whole longs, read and written
	OutPages                // one byte per page of Count bytes
	OutMessage              // a long, then room for Count bytes; the result says how many are written
	ReceiveIOV              // incoming bytes in Count iovecs
	ReceiveMsg              // incoming bytes in a msghdr
	ReceiveMmsg             // incoming bytes in Count mmsghdrs
	Sigmask                 // a signal mask in force during the call
	SigmaskPair             // a pointer to such a mask, and its size
)

// Counted reports whether the kind takes its length from another argument.
func (k Kind) Counted() bool {
	switch k {
	case Value, String, In, SendMsg, Out, ReceiveMsg, Sigmask, SigmaskPair:
		return false
	}
	return true
}

// Writes reports whether the kernel may write through an argument of this kind.
func (k Kind) Writes() bool {
	return SendMmsg <= k && k <= ReceiveMmsg
}

// Arg describes one argument.
type Arg struct {
	Kind   Kind
	Count  uint8  // index of the argument that holds the length, if Kind is counted
	Size   uint16 // of the object, or of one element
	CType  string // the C type that has that size
	Format Format

	// Updated names an input that the call overwrites, such as a timeout with
	// the time left. What was written is printed after the result, under that name.
	Updated string
}

// Spec describes one call, or one variant of a call.
type Spec struct {
	Name     string
	Support  Support
	Waits    Waits
	Operand  uint8 // index of the timeout for UnlessZero, of the selector for Varies
	Args     []Arg
	Result   Format
	Note     string
	Variants map[uint32]Spec // by the low 32 bits of the selector
}

var unknown = Spec{Args: opaque(6), Result: AsLong}

// Lookup returns the row of a call. A number without one gets a nameless row
// with six arguments. The caller must not change the row.
func Lookup(number uint32) *Spec {
	if number < uint32(len(Calls)) && Calls[number].Support != Unknown {
		return &Calls[number]
	}
	return &unknown
}

func recorded(name string, args ...Arg) Spec {
	return Spec{Name: name, Support: Recorded, Args: args, Result: AsLong}
}

func refused(name string, arity int, reason string) Spec {
	return Spec{Name: name, Support: Refused, Args: opaque(arity), Result: AsLong, Note: reason}
}

func gap(name, reason string, args ...Arg) Spec {
	return Spec{Name: name, Support: Gap, Args: args, Result: AsLong, Note: reason}
}

// varies describes a call by its variants. Those list only the arguments after
// the selector; the rest are taken from args, which also serves for printing a
// selector that has no variant.
func varies(name string, variants map[uint32]Spec, args ...Arg) Spec {
	s := Spec{Name: name, Support: Varies, Args: args, Result: AsLong, Variants: map[uint32]Spec{}}
	for args[s.Operand] != selector {
		s.Operand++
	}
	shared := args[: s.Operand+1 : s.Operand+1]
	for value, variant := range variants {
		variant.Args = append(shared, variant.Args...)
		s.Variants[value] = variant
	}
	return s
}

func (s Spec) waits() Spec {
	s.Waits = Maybe
	return s
}

func (s Spec) waitsOnFD() Spec {
	s.Waits = OnFD
	return s
}

func (s Spec) waitsUnlessZero(timeout uint8) Spec {
	s.Waits, s.Operand = UnlessZero, timeout
	return s
}

func (s Spec) returns(f Format) Spec {
	s.Result = f
	return s
}

func (s Spec) note(text string) Spec {
	s.Note = text
	return s
}

// Package translate runs a guest's code so that its instructions can be counted and watched.
//
// Code is copied, a block at a time, into a cache that the replayer writes and every guest of a scene
// executes. A block runs from wherever it was entered, past the branches that are not taken, to a
// jump. Its instructions are the guest's own, so results are the processor's. Only those that depend
// on their address are rewritten: a call pushes the guest's return address, and an indirect jump finds
// its block through a hash table.
//
// Each way out of a block subtracts what has run from a budget. The last instructions before a wanted
// position run in a block that is cut to length. Added code touches neither the flags nor the guest's
// stack, and keeps the registers that it borrows in the cache's first page. So wherever a block
// faults, the guest's state before that instruction can be put back.
//
// Whatever would leave the guest's code (a system call, a trap, a fault, a jump to a gate) is not run
// here. The thread stops before it, and the replayer then runs it natively and checks the event as
// it always does. So the translator knows nothing of threads or signals.
//
// Hooks do not stop the guest. They append to a trace, which is read when it is full or the run ends.
//
// Code in memory that is not writable can change only after an event has changed its mapping, and the
// caller reports those. Any other block checks the CRC of its source each time that it is entered.
// That covers compilers such as V8's, but not a block that rewrites its own later instructions.
//
// A repeated string instruction counts once. The guest can write all of the cache, so nothing that
// is read from there is trusted.
package translate

// A guest's threads. Each is a kernel thread with a stack of the stub's; the guest's stack is
// touched only to deliver a signal.
#pragma once

#include <signal.h>

#include "base.h"
#include "offsets.h"
#include "protocol.h"

// In the order of the instruction set, which is that of a recording.
enum reg {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP,
    RFLAGS
};
enum { FS_BASE = RFLAGS + 1, GS_BASE, REGISTERS };

#define SIGNALS 64
#define TRACKED_FDS 65536

// As rt_sigaction takes it.
struct action {
    u64 handler, flags, restorer, mask;
};

// What threads share, and a vfork child has a copy of.
struct process {
    struct action actions[SIGNALS];
    u64 known_actions; // the others are still as inherited
    struct outputs outputs;
    u32 fd_limit; // no descriptor from here on has been seen
    u8 fds[TRACKED_FDS];
};

// A thread lies at the top of its own stack. Only the thread itself touches it, except as noted.
struct thread {
    u64 regs[RFLAGS + 1]; // the guest's, while the thread is in the stub
    struct process *process;
    u32 tid;
    u32 alive;           // the kernel clears it when the block is free for reuse
    struct thread *next; // among all blocks; for the holder of the turn
    u32 epoch;           // of the log when it last got this thread's whole state
    u32 core;            // the last that was logged, plus 1
    u64 core_seen;       // in ticks

    // Under the turn's lock.
    u32 granted; // a futex: the turn has been handed to this thread
    struct thread *next_in_line;
    u64 in_line_since; // in ticks, or 0
    u64 futex;         // the address that it waits on, or 0
    u32 futex_bits;

    u64 waited;           // ticks in line, when it last got the turn
    u64 contended_futex;  // the last address that it was woken from,
    u32 contended_rounds; // and how often in a row

    // Signal handlers change these at any moment.
    volatile u64 caught;      // signals that the kernel has delivered and the guest has not seen
    volatile u32 interrupted; // one of them is not blocked
    volatile u32 handled;     // a handler has run since this was cleared
    u64 mask;                 // the guest's
    u64 mask_to_restore;      // after the handler that interrupts a call with a mask of its own
    bool restores_mask;
    stack_t altstack; // the guest's
    struct {
        u64 error, number, address;
    } trap; // of the last fault

    u32 thaws; // of the process, when this thread last attached
    int timer;
    u64 stall_ticks;       // timer ticks since the last event, while something waited
    u64 stalled;           // the CPU time that they stand for
    u32 slices;            // that it has used up since it last waited for anything
    u32 steps, step_limit; // while it is being stepped
    u64 clear_tid, robust_list;
    u8 *scratch; // where the kernel writes while another thread runs
    u64 scratch_size;

    // For a child that borrows its parent's memory until it calls exec or exit.
    bool borrows_memory;
    const u64 *vfork_args; // of the clone call in which its parent sleeps meanwhile, if it does
    const struct thread *vfork_parent;
    enum { STILL_HERE, LEFT_RECORDED, LEFT_UNRECORDED } departure;

    siginfo_t info[SIGNALS]; // of the caught signals
    struct process borrower_process;
};

_Static_assert(offsetof(struct thread, regs[RSP]) == THREAD_RSP, "offsets.h");
_Static_assert(offsetof(struct thread, regs[RIP]) == THREAD_RIP, "offsets.h");
_Static_assert(offsetof(struct thread, regs[RFLAGS]) == THREAD_RFLAGS, "offsets.h");

#define THREAD_STACK_SIZE (128 * KIB)

extern struct process own_process;
extern u32 thread_count; // of those that run guest code in this address space

// How often the process has come back from a freeze, after which each thread has to attach again.
extern u32 thaws;

// Returns a cleared thread, or NULL if memory has run out.
struct thread *thread_new(void);
// Steps through the threads that run guest code, from NULL to NULL.
struct thread *thread_after(struct thread *t);
// Returns at least `size` bytes of t's scratch, or NULL. Its content is lost when it grows.
u8 *thread_scratch(struct thread *t, u64 size);
// Starts interception on the calling kernel thread.
long thread_attach(struct thread *t);
void threads_stop_timers(void);
// Forgets every thread but t, in the child of a fork.
void thread_keep_only(struct thread *t);
// Does for t what the kernel does for an exiting thread, while t still has the turn.
void thread_release_futexes(struct thread *t);
void thread_abandon_robust_list(struct thread *t);
noreturn void thread_exit(struct thread *t, int status);

// While this is SYSCALL_DISPATCH_FILTER_ALLOW, system calls outside the stub do not trap.
extern volatile char dispatch_selector;

// A guest's signals.
//
// The kernel has the guest's mask, and its actions with the stub's handler in place of the guest's,
// so it queues, routes and discards signals as usual. A signal that it delivers is only caught: the
// thread blocks all others, and enters the guest's handler at its next event. A few signals are
// reserved, since the stub needs them too. They are never blocked, so the stub keeps their state.
#pragma once

#include <ucontext.h>

#include "call.h"

#define SIGNAL_BIT(signal) (1UL << ((signal)-1))
#define SIGTICK SIGSTKFLT // which Linux never sends
#define FAULT_SIGNALS                                                                              \
    (SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |          \
     SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP))
#define RESERVED_SIGNALS (FAULT_SIGNALS | SIGNAL_BIT(SIGTICK))
#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

// Takes over the mask and the reserved signals' actions that the process inherited.
void signals_init(struct thread *t);

// Blocks every signal for real. If one has been caught first, it does nothing and returns false.
bool signals_block(struct thread *t);
// Gives the kernel t->mask again.
void signals_unblock(struct thread *t);
// Sets the guest's mask, unless a signal has been caught under the old one.
bool signals_set_mask(struct thread *t, u64 mask);
// Puts the reserved signals as an exec should inherit them, and takes them back if it fails.
void signals_hand_over(struct thread *t);
void signals_take_back(struct thread *t);

// For real handlers: keeps a signal for later, or passes a fault on to the guest. The second
// returns false if the fault is fatal.
void signal_catch(struct thread *t, const siginfo_t *info, ucontext_t *context);
bool signal_deliver_fault(struct thread *t, const siginfo_t *info);
// For a real handler that another may have interrupted: makes its return keep what that blocked.
void signals_keep_blocked(const struct thread *t, ucontext_t *context);
// Arranges that the signal ends the process as soon as the real handler returns.
void signal_raise_fatal(struct thread *t, const siginfo_t *info);

void signals_deliver(struct thread *t);
bool signal_allows_restart(const struct thread *t);

long signal_action_call(struct thread *t, const u64 *args);
long signal_mask_call(struct thread *t, const u64 *args);
long signal_pending_call(struct call *c);
long signal_wait_call(struct call *c);

// Signal frames and the alternate stack, as the kernel would keep them for the guest.
#pragma once

#include "thread.h"

// Sets t up to run the handler, which will return to `mask`. Gives false if the stack has no room.
bool sigframe_push(struct thread *t, const struct action *a, const siginfo_t *info, u64 mask);
// Performs rt_sigreturn, and returns the restored rax.
long sigframe_pop(struct thread *t);
long sigframe_altstack_call(struct thread *t, u64 new, u64 old);

// Convert between a thread's registers and those of a signal context.
void registers_from_context(u64 *regs, const greg_t *context);

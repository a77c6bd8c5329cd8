// The real signal handlers. They run on the thread's stub stack. One that makes an event never
// returns: it goes on in the guest directly, which saves a sigreturn.
#pragma once

#include <ucontext.h>

#include "thread.h"

// For the signals that an instruction can raise.
void on_trap(int signal, siginfo_t *info, ucontext_t *context);
// For all others.
void on_signal(int signal, siginfo_t *info, ucontext_t *context);

// Makes the interrupted guest state the thread's, as if it had come through a gate.
void trap_capture(struct thread *t, const ucontext_t *context);

// What is done about a thread that makes no event while another thread, or a signal, waits.
//
// Each thread has a timer on its own CPU time, so nothing ticks while the guest is idle. A stall
// first gets counting probes (probe.h), which make events of their own from then on. A stall that
// lasts is ended by force: the thread's registers and all memory that it could have written are
// logged, and a replay jumps over the stretch. So is one that the supervisor wants marked, since
// its call is about to time out.
#pragma once

#include <ucontext.h>

#include "thread.h"

// The value with which the timer's SIGTICK comes.
#define TIMER_TICK 0x5469636b

void preempt_start_timer(struct thread *t);
// For a tick that has interrupted the guest's own code.
void preempt_tick(struct thread *t, const siginfo_t *info, const ucontext_t *context);
// Logs the state that t has reached, as an event that a replay does not run up to.
void preempt_log_jump(struct thread *t);

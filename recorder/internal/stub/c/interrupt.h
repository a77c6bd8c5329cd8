// Calls that wait, and the signals that end them.
#pragma once

#include <ucontext.h>

#include "call.h"
#include "entry.h"

// The value with which a timer's SIGTICK asks for nothing but to end a call.
#define TIMER_NUDGE 0x4e756467

static FAST_PATH long call_once(struct thread *t, long number, const u64 args[6]) {
    t->handled = false;
    return guarded_call(&t->interrupted, number, args);
}

// Repeats a call whose `result` says that a signal ended it, unless that was one for the guest.
long call_again(struct thread *t, long number, const u64 args[6], long result);

// Makes a call that ends as it would natively if a signal is caught for the guest: with EINTR,
// RESTART_IF_ALLOWED or a partial result.
static FAST_PATH long call_until_signal(struct thread *t, long number, const u64 args[6]) {
    long result = call_once(t, number, args);
    return likely(result >= 0) ? result : call_again(t, number, args, result);
}

// For real handlers: keeps the interrupted thread from starting, or restarting, such a call.
void interrupt_call(ucontext_t *context);

// A mask that holds during one call, as for ppoll.
struct wait_mask {
    u64 real;
    u64 pair[2];
};
void wait_mask_begin(struct wait_mask *m, const struct call *c, u64 args[6]);
void wait_mask_end(struct thread *t, long result);

// Returns the id of a timer that sends SIGTICK with `value` to t at every period, or an error.
long timer_start(const struct thread *t, int clock, int value, long period);

// Hand-overs between events.
//
// A thread that holds a lock at each of its events would never be seen without it, and one that
// polls for the lock would starve. So now and then a busy thread's turn ends a few instructions
// after an event instead. They are counted by single-stepping, as a replay can count them too.
#pragma once

#include <ucontext.h>

#include "thread.h"

// Ends t's time slice: at once, or by stepping it into the guest.
void step_end_slice(struct thread *t);
// For the SIGTRAP after a step. It returns to take another.
void step_taken(struct thread *t, ucontext_t *context, bool in_guest);

// Logs the process's whole state, which is what a keyframe holds. It comes in two steps.
#pragma once

#include "thread.h"

// Volatile memory can change without a store by this process, so a fork does not freeze it.
bool state_has_volatile_memory(void);
void state_log_volatile(const struct thread *t, u32 keyframe, u32 pid);
void state_log_rest(struct thread *t);

// Begins the log of a snapshot's copy. What all copies have alike is their origin, which is logged
// only if the supervisor lacks it.
void state_log_restored(struct thread *t, u64 origin);

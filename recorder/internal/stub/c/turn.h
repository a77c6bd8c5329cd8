// The turn: the right to run guest code, to touch guest memory and to write the log. One thread has
// it at a time, and it changes hands only at events, which is what makes the log a total order.
#pragma once

#include "thread.h"

// Gives the turn to the only thread of a process.
void turn_init(struct thread *t);

void turn_release(struct thread *t);
void turn_acquire(struct thread *t);
// Goes to the back of the line, if anyone waits.
void turn_yield(struct thread *t);

// Whether the turn is worth releasing around a call that may wait.
bool turn_is_shared(void);
bool turn_is_wanted(void);
// Whether its holder has had it for a whole time slice, and another wants it.
bool turn_is_over(u64 now);
// Makes it so, whatever the time.
void turn_cut_short(void);

// Puts a new thread in line, where it waits with turn_await.
void turn_enqueue(struct thread *t);
void turn_await(struct thread *t);

// A vfork child runs on its parent's turn. turn_reclaim is for when the child is gone.
void turn_lend(struct thread *child);
void turn_reclaim(struct thread *parent, struct thread *child);

// Threads that wait on a guest's futex are parked. Waking one only moves it to the line, since it
// could not run any sooner; that takes no system call.
void turn_park(struct thread *t, u64 futex, u32 bits);
// Waits for the turn, and returns whether t had been woken. If not, it is no longer parked.
bool turn_unpark(struct thread *t);
// Wakes up to `count` threads, then moves up to `requeue` more to `target`. Returns how many in
// all.
u32 turn_wake(u64 futex, u32 bits, u32 count, u32 requeue, u64 target);

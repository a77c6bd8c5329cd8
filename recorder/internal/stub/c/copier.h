// A copier is a fork that logs a keyframe through a ring of its own, so that the guest is held up
// only while the kernel copies its page tables. It has no descriptors, takes no signals and sends
// none when it ends, so only a wait with __WALL or __WCLONE could meet it.
#pragma once

#include "thread.h"

// Logs the Keyframe event and starts a copier, if it can. Signals must be blocked.
bool copier_start(struct thread *t);
// Ends the copier, if there is one, and reaps it.
void copier_end(void);
// Reaps it only if it has ended.
void copier_reap(void);
// In the child of a fork, the copier is another's.
void copier_forget(void);
// The guest is about to wait for children, with these options.
void copier_hide_from_wait(u32 options);

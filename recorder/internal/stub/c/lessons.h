// Patches that other servers of the same function have needed, made before they are needed here.
//
// A server takes part from its first accept: what is hot only while it starts up would be patched
// in every replica for nothing. A process that is started for one call does from its second thread,
// when it has its libraries and can stall.
#pragma once

#include "regions.h"
#include "ring.h"

extern u32 lessons_heeded;

static inline bool lessons_are_new(void) { return load(&tree->lessons) > lessons_heeded; }
void lessons_heed(void);
// Only the first call counts.
void lessons_begin(void);
// For a process that has joined another recording, which has them in another order.
void lessons_begin_again(void);

// Tells the supervisor of a patch that this process has found a need for.
void lessons_teach(const struct region *r, const struct site *s);

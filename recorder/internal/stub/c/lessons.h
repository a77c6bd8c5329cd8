// Patches that other servers of the same function have needed, made before they are needed here.
//
// Only a process that has called accept takes part. Until then it is starting up, and what is hot
// then would be patched in every replica for nothing.
#pragma once

#include "regions.h"
#include "ring.h"

extern u32 lessons_heeded;

static inline bool lessons_are_new(void) { return load(&tree->lessons) > lessons_heeded; }
void lessons_heed(void);
// For each call of accept.
void lessons_begin(void);
// For a process that has joined another recording, which has them in another order.
void lessons_begin_again(void);

// Tells the supervisor of a patch that this process has found a need for.
void lessons_teach(const struct region *r, const struct site *s);

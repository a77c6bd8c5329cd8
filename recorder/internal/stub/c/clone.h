// How threads and processes begin and end.
//
// The child of a fork gets a log of its own. The child of a vfork shares its parent's memory, so it
// is one more thread in its parent's log until it calls exec.
#pragma once

#include "call.h"

long clone_call(struct thread *t, const u64 args[6]);
long fork_call(struct thread *t, bool borrows_memory);
// exit and exit_group. It returns only to let a signal handler run first.
long exit_call(struct call *c);

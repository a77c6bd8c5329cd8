// Writes to streams, which a replay makes again. A lock, for all processes that may share the
// stream, keeps them in the order in which they are numbered.
#pragma once

#include "call.h"

// The first sets a call's stream and order. If it has a stream, the second must follow.
void print_begin(struct call *c);
void print_end(struct call *c, long result);
// Lets a write that is under way finish, before its thread is ended by exit or exec.
void print_settle(struct thread *t);

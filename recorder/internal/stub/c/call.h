// A guest's system call, from its arrival to the thread's return.
#pragma once

#include "table.h"
#include "thread.h"

struct call {
    struct thread *thread;
    const struct call_spec *spec;
    u32 number;
    u64 args[6];
    u32 stream; // 1 or 2 if the call writes to the recorded command's stdout or stderr
    u64 order;  // its place among such writes
};

// Makes the call as the table describes it, and logs what it wrote.
long call_generic(struct call *c);
// Makes the call with other arguments, and lets other threads run meanwhile.
long call_waiting(struct call *c, const u64 args[6]);

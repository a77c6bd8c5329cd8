// What a call writes to the guest.
//
// While another thread has the turn, the kernel must not write guest memory: that thread could see
// it at a moment that no log records. So a call that waits gets buffers in its thread's scratch,
// and they are copied once it has the turn again.
#pragma once

#include "input.h"

struct reception {
    u64 args[6]; // for the kernel; at first the call's own
    u64 room[6]; // in bytes, of each argument that it writes
    struct input input;
};

void receive_prepare(struct reception *r, const struct call *c, bool through_scratch);
void receive_finish(struct reception *r, const struct call *c, long result);

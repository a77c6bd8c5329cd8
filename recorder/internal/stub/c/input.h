// Logs the data that a call has read, by reference where a replay can get it elsewhere.
#pragma once

#include "call.h"

// Smaller transfers to and from files cost less to log than to look into.
#define MIN_BULK PAGE

struct input {
    enum { INPUT_PLAIN, INPUT_SOCKET, INPUT_FILE, INPUT_KEPT, INPUT_UNCHANGED, INPUT_IMAGE } kind;
    u32 fd;
    long offset;     // in the file, of the next buffer
    bool positioned; // the call names its offset, and leaves the descriptor's alone
    struct kept *kept;
    const u8 *digest;
    u64 changed; // in nanoseconds
};

// These come before the call, after it, and then for each buffer that it has filled.
void input_begin(struct input *in, const struct call *c);
void input_end(struct input *in, long result);
void input_log(struct input *in, struct range buffer);

// Tells the supervisor what passes through sockets, from which it finds invocations. It may answer
// that what is still to come on a connection is an object's, and need not be logged.
#pragma once

#include "call.h"
#include "protocol.h"

static inline bool sockets_is_hang_up(long result) {
    return result == -ECONNRESET || result == -EPIPE;
}

// "HTTP/" and every method begin with three capitals.
static inline bool sockets_may_be_head(u32 start) { return (start & 0xe0e0e0) == 0x404040; }

void sockets_note(enum record_type change, u32 fd, u64 size);
// Follows a finished call on a socket, apart from its data.
void sockets_track(const struct call *c, long result);
long sockets_connect_call(struct call *c);
// The descriptor now leads to something else.
void sockets_reset(u32 fd);

void sockets_log_received(u32 fd, struct range buffer);
void sockets_log_sent(u32 fd, struct range buffer, u32 digest);

#include "sockets.h"

#include <sys/socket.h>

#include "fds.h"
#include "guest.h"
#include "kept.h"
#include "keyframe.h"
#include "ring.h"

#define COUNTED_FDS 4096
#define LONG_HEAD (16 * KIB)
#define SHORT_HEAD KIB

// How much each descriptor has received. The high bits tell one connection from all others.
static u64 positions[COUNTED_FDS];

void sockets_reset(u32 fd) {
    if (fd < COUNTED_FDS)
        positions[fd] = 0;
}

static FAST_PATH u64 advance(u32 fd, u64 size) {
    static u64 connections;
    if (fd >= COUNTED_FDS)
        return 0;
    if (unlikely(!positions[fd])) {
        // The ring may hold the grants of the program before this one.
        connections = (connections ?: ticks()) + 1;
        positions[fd] = connections << POSITION_BITS | 1;
    }
    return (positions[fd] += size) - size;
}

void sockets_note(enum record_type change, u32 fd, u64 size) {
    log_socket(change, (struct record_socket){.fd = fd, .size = size}, 0, 0);
}

FAST_PATH void sockets_log_received(u32 fd, struct range buffer) {
    struct record_socket r = {.fd = fd, .address = buffer.start, .size = size_of(buffer)};
    u64 grant = load(&ring->grant[fd % MAX_GRANTS]);
    r.position = advance(fd, r.size);
    if (r.position && (grant ^ r.position) >> POSITION_BITS == 0 && r.position + r.size <= grant)
        return log_socket(RECORD_SKIPPED, r, 0, 0);
    for (; r.address < buffer.end; r.address += r.size, r.position += r.position ? r.size : 0) {
        r.size = min(buffer.end - r.address, MAX_RECORD_DATA);
        log_socket(RECORD_RECEIVED, r, r.address, r.size);
    }
}

FAST_PATH void sockets_log_sent(u32 fd, struct range buffer, u32 digest) {
    const u32 response = 'H' | 'T' << 8 | 'T' << 16 | 'P' << 24;
    struct record_socket r = {
        .fd = fd, .digest = digest, .address = buffer.start, .size = size_of(buffer)};
    u32 start = 0;
    guest_read(&start, buffer.start, min(r.size, sizeof start));
    u64 shown = min(r.size, sockets_may_be_head(start) ? LONG_HEAD : SHORT_HEAD);
    if (shown < r.size)
        guest_read(r.tail, buffer.end - sizeof r.tail, sizeof r.tail);
    log_socket(RECORD_TRANSMITTED, r, buffer.start, shown);
    if (start == response) {
        kept_release_idle();
        keyframe_note_response();
    }
}

FAST_PATH void sockets_track(const struct call *c, long result) {
    struct process *p = c->thread->process;
    u32 fd = c->args[0];
    switch (c->number) {
    case SYS_accept:
    case SYS_accept4:
        if (!failed(result))
            sockets_note(RECORD_ACCEPTED, result, 0);
        break;
    case SYS_shutdown:
        if (result == 0 && (u32)c->args[1] != SHUT_RD)
            sockets_note(RECORD_SHUT_DOWN, fd, 0);
        break;
    case SYS_splice:
        if (result > 0 && fd_is_socket(p, fd)) {
            advance(fd, result);
            sockets_note(RECORD_DRAINED, fd, result);
        }
        fd = c->args[2];
        // fall through
    case SYS_sendfile:
        if (result > 0 && fd_is_socket(p, fd))
            sockets_note(RECORD_SPLICED, fd, result);
        break;
    }
}

// The peer is named first, so that it is known of a call that hangs.
long sockets_connect_call(struct call *c) {
    u32 fd = c->args[0], size = min((u32)c->args[2], sizeof(struct sockaddr_storage));
    log_socket(RECORD_CONNECTED, (struct record_socket){.fd = fd}, c->args[1], size);
    long result = call_generic(c);
    if (result == -ECONNREFUSED || result == -ETIMEDOUT || result == -ENETUNREACH ||
        result == -EHOSTUNREACH)
        sockets_note(RECORD_HUNG_UP, fd, 0);
    return result;
}

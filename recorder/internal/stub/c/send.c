#include "send.h"

#include <sys/socket.h>

#include "iovec.h"

#define HEAD_SIZE 64
#define MAX_NOTED_INPUT 128

typedef void visitor(const struct call *c, struct range buffer);

static void visit_iovecs(const struct call *c, struct iovec_walk walk, visitor *visit) {
    for (struct range buffer; iovec_next(&walk, &buffer);)
        visit(c, buffer);
}

static void visit_message(const struct call *c, u64 address, u64 bytes, visitor *visit) {
    struct msghdr m;
    if (guest_read(&m, address, sizeof m))
        visit_iovecs(c, (struct iovec_walk){(u64)m.msg_iov, m.msg_iovlen, bytes}, visit);
}

// Visits the first `bytes` of the call's data, or of its first message. Every call that sends has
// that in its second argument.
static FAST_PATH void visit_data(const struct call *c, u64 bytes, visitor *visit) {
    const struct call_arg *arg = &c->spec->args[1];
    u64 address = c->args[1], count = c->args[arg->count];
    if (arg->kind == ARG_SEND && count)
        visit(c, (struct range){address, address + min(count, bytes)});
    else if (arg->kind == ARG_SEND_IOV)
        visit_iovecs(c, (struct iovec_walk){address, (u32)count, bytes}, visit);
    else if (arg->kind != ARG_SEND)
        visit_message(c, address, bytes, visit);
}

// The notes of several buffers share one label, and a reader joins them.
static FAST_PATH void note_head(const struct call *c, struct range buffer) {
    log_saw(c->args[1], buffer.start, size_of(buffer));
}

FAST_PATH void send_note_inputs(const struct call *c) {
    for (int i = 0; i < c->spec->arity && logging; i++) {
        const struct call_arg *arg = &c->spec->args[i];
        u64 address = c->args[i];
        if (!(KIND(arg->kind) & NOTED_KINDS) || !address)
            continue;
        if (arg->kind == ARG_STRING)
            log_saw(address, address, fallible_string_length((char *)address, PATH_SIZE) + 1);
        else if (arg->kind == ARG_IN)
            log_saw(address, address, arg->size);
        else if (arg->kind == ARG_IN_SIZED)
            log_saw(address, address, min((u32)c->args[arg->count], MAX_NOTED_INPUT));
        else
            visit_data(c, HEAD_SIZE, note_head);
    }
}

static void announce(const struct call *c, struct range buffer) {
    log_effect(RECORD_WILL_PRINT, buffer, c->order, c->stream);
}

void send_announce(const struct call *c) { visit_data(c, INT32_MAX, announce); }

static FAST_PATH void log_sent(const struct call *c, struct range buffer) {
    long digest = fallible_digest((void *)buffer.start, size_of(buffer));
    if (digest < 0)
        return; // the kernel did not read it either, as for /dev/null
    log_sent_digest(buffer, digest);
    if (c->stream)
        log_effect(RECORD_PRINT, buffer, c->order, c->stream);
}

// Only the bytes that went are digested. A large buffer may take many partial writes.
FAST_PATH void send_finish(const struct call *c, long result) {
    if (result <= 0 || !logging)
        return;
    if (c->spec->args[1].kind != ARG_SEND_MMSG) {
        visit_data(c, result, log_sent);
        return;
    }
    for (struct mmsghdr *m = (void *)c->args[1], *end = m + result; m < end; m++) {
        u32 sent;
        if (guest_read(&sent, (u64)&m->msg_len, sizeof sent))
            visit_message(c, (u64)m, sent, log_sent);
    }
}

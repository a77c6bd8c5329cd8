#include "send.h"

#include <sys/socket.h>

#include "fds.h"
#include "input.h"
#include "iovec.h"
#include "kept.h"
#include "sockets.h"

#define HEAD_SIZE 64
#define MAX_NOTED_INPUT 128

#define MAX_NOTED_PRINT (16 * KIB)

// Where a call's data has gone.
struct output {
    const struct call *call;
    bool to_socket;
    struct kept *kept;
    u64 offset; // of the next buffer: in that file, or else in the data
    u32 start;  // the first bytes
};

typedef void visitor(struct output *out, struct range buffer);

static void visit_iovecs(struct output *out, struct iovec_walk walk, visitor *visit) {
    for (struct range buffer; iovec_next(&walk, &buffer);)
        visit(out, buffer);
}

static void visit_message(struct output *out, u64 address, u64 bytes, visitor *visit) {
    struct msghdr m;
    if (guest_read(&m, address, sizeof m))
        visit_iovecs(out, (struct iovec_walk){(u64)m.msg_iov, m.msg_iovlen, bytes}, visit);
}

// Visits the first `bytes` of the call's data, or of its first message. Every call that sends has
// that in its second argument.
static FAST_PATH void visit_data(struct output *out, u64 bytes, visitor *visit) {
    const struct call *c = out->call;
    const struct call_arg *arg = &c->spec->args[1];
    u64 address = c->args[1], count = c->args[arg->count];
    if (arg->kind == ARG_SEND && count)
        visit(out, (struct range){address, address + min(count, bytes)});
    else if (arg->kind == ARG_SEND_IOV)
        visit_iovecs(out, (struct iovec_walk){address, (u32)count, bytes}, visit);
    else if (arg->kind != ARG_SEND)
        visit_message(out, address, bytes, visit);
}

// The notes of several buffers share one label, and a reader joins them.
static FAST_PATH void note_head(struct output *out, struct range buffer) {
    log_saw(out->call->args[1], buffer.start, size_of(buffer));
}

static FAST_PATH void measure(struct output *out, struct range buffer) {
    if (!out->offset)
        guest_read(&out->start, buffer.start, min(size_of(buffer), sizeof out->start));
    out->offset += size_of(buffer);
}

// A sample of each piece of a bulk transfer would be most of what is stored about it.
static FAST_PATH void note_data(const struct call *c) {
    struct output out = {.call = c};
    const struct call_arg *arg = &c->spec->args[1];
    if (arg->kind != ARG_SEND || c->args[arg->count] >= MIN_BULK)
        visit_data(&out, MIN_BULK, measure);
    if (out.offset < MIN_BULK || sockets_may_be_head(out.start) ||
        fd_stream(c->thread->process, c->args[0]))
        visit_data(&out, HEAD_SIZE, note_head);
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
            note_data(c);
    }
}

static void announce(struct output *out, struct range buffer) {
    log_effect(RECORD_WILL_PRINT, buffer, out->call->order, out->call->stream);
}

void send_announce(const struct call *c) {
    visit_data(&(struct output){.call = c}, INT32_MAX, announce);
}

static FAST_PATH void log_sent(struct output *out, struct range buffer) {
    const struct call *c = out->call;
    long digest = fallible_digest((void *)buffer.start, size_of(buffer));
    if (digest < 0)
        return; // the kernel did not read it either, as for /dev/null
    if (out->to_socket)
        return sockets_log_sent(c->args[0], buffer, digest);
    log_effect(RECORD_SENT, buffer, (u32)c->args[0], digest);
    if (c->stream)
        log_effect_with(RECORD_PRINT, buffer, c->order, c->stream, (void *)buffer.start,
                        min(size_of(buffer), MAX_NOTED_PRINT));
    if (out->kept)
        kept_log_write(out->kept, out->offset, buffer);
    out->offset += size_of(buffer);
}

// Only the bytes that went are digested. A large buffer may take many partial writes.
FAST_PATH void send_finish(const struct call *c, long result) {
    if (!logging)
        return;
    struct output out = {.call = c, .to_socket = fd_is_socket(c->thread->process, c->args[0])};
    if (out.to_socket && sockets_is_hang_up(result))
        sockets_note(RECORD_HUNG_UP, c->args[0], 0);
    if (result <= 0)
        return;
    if (c->spec->args[1].kind != ARG_SEND_MMSG) {
        if (!out.to_socket)
            out.kept = kept_for_write(c, result, &out.offset);
        visit_data(&out, result, log_sent);
        return;
    }
    for (struct mmsghdr *m = (void *)c->args[1], *end = m + result; m < end; m++) {
        u32 sent;
        if (guest_read(&sent, (u64)&m->msg_len, sizeof sent))
            visit_message(&out, (u64)m, sent, log_sent);
    }
}

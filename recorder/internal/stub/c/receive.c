#include "receive.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "fds.h"
#include "iovec.h"
#include "keyframe.h"

#define MAX_TRANSFER 0x7ffff000UL // the kernel's limit for one call
#define MAX_NAME sizeof(struct sockaddr_storage)
#define KEPT_SCRATCH MIB

// Hands out a thread's scratch. Once that runs out it only counts, so that a second attempt fits.
struct stage {
    u8 *memory;
    u64 size, used;
};

static void *take(struct stage *s, u64 size) {
    u64 start = s->used;
    s->used += align_up(size, 16);
    return s->used <= s->size ? s->memory + start : NULL;
}

// The ends tell for the whole, short of a hole in between.
static bool is_writable(struct range buffer) {
    return guest_can_write(buffer.start) && guest_can_write(buffer.end - 1);
}

// Each stage_ function returns what the kernel gets in place of the guest's address. A bad address
// is returned as it is, for the kernel to refuse before it consumes any data.
static u64 stage_output(struct stage *s, u64 address, u64 size) {
    if (!address || !size || !is_writable((struct range){address, address + size}))
        return address;
    void *copy = take(s, size);
    return copy ? (u64)copy : address;
}

static u64 stage_copy(struct stage *s, u64 address, u64 size) {
    if (!address || !size)
        return address;
    void *copy = take(s, size);
    return copy && guest_read(copy, address, size) ? (u64)copy : address;
}

// One buffer stands in for the whole array.
static u64 stage_iovecs(struct stage *s, u64 array, u64 *count) {
    struct iovec_walk walk = {array, *count, MAX_TRANSFER};
    for (struct range buffer; iovec_next(&walk, &buffer);)
        if (!is_writable(buffer))
            return array;
    u64 size = MAX_TRANSFER - walk.bytes;
    struct iovec *single = take(s, sizeof *single);
    void *buffer = take(s, size);
    if (!size || (walk.count && walk.bytes) || !buffer)
        return array;
    *single = (struct iovec){buffer, size};
    *count = 1;
    return (u64)single;
}

static u64 stage_messages(struct stage *s, u64 address, u64 stride, u64 count) {
    u64 staged = stage_copy(s, address, stride * count);
    for (u64 i = 0; i < count; i++) {
        struct msghdr m;
        if (!guest_read(&m, address + i * stride, sizeof m))
            return address;
        m.msg_name = (void *)stage_copy(s, (u64)m.msg_name, min(m.msg_namelen, MAX_NAME));
        m.msg_control = (void *)stage_copy(s, (u64)m.msg_control, min(m.msg_controllen, INT32_MAX));
        m.msg_iov = (void *)stage_iovecs(s, (u64)m.msg_iov, &m.msg_iovlen);
        if (staged != address)
            *(struct msghdr *)(staged + i * stride) = m;
    }
    return staged;
}

static u64 room_of(const struct call *c, const struct call_arg *arg) {
    u64 count = c->args[arg->count];
    u32 length;
    switch (arg->kind) {
    case ARG_OUT:
        return arg->size;
    case ARG_OUT_ARRAY:
        return min((u64)(u32)count * arg->size, MAX_TRANSFER);
    case ARG_OUT_RESULT:
        return min(min(count, MAX_TRANSFER) * arg->size, MAX_TRANSFER);
    case ARG_OUT_SOCKLEN:
        return count && guest_read(&length, count, sizeof length) && (i32)length > 0 ? length : 0;
    case ARG_OUT_BITS:
        if ((i32)count < 0)
            return 0;
        return align_up(c->number == SYS_get_mempolicy ? (u32)count : fds_selectable(count), 64) /
               8;
    case ARG_OUT_PAGES:
        return align_up(count, PAGE) / PAGE;
    case ARG_OUT_MESSAGE:
        return sizeof(long) + min(count, MAX_TRANSFER);
    case ARG_SEND_MMSG:
    case ARG_RECEIVE_MMSG:
        return min((u32)count, MAX_IOVECS) * sizeof(struct mmsghdr);
    default:
        return 0;
    }
}

static void stage_argument(struct stage *s, struct reception *r, const struct call *c, int i) {
    const struct call_arg *arg = &c->spec->args[i];
    u64 address = c->args[i], *staged = &r->args[i], *count = &r->args[arg->count];
    switch (arg->kind) {
    case ARG_OUT_RESULT:
    case ARG_OUT_MESSAGE:
        *staged = stage_output(s, address, r->room[i]);
        break;
    case ARG_OUT_SOCKLEN:
        *staged = stage_copy(s, address, r->room[i]);
        *count = stage_copy(s, c->args[arg->count], sizeof(u32));
        break;
    case ARG_RECEIVE_IOV:
        *count = (u32)c->args[arg->count];
        *staged = stage_iovecs(s, address, count);
        break;
    case ARG_RECEIVE_MSG:
        *staged = stage_messages(s, address, sizeof(struct msghdr), 1);
        break;
    case ARG_RECEIVE_MMSG:
        *staged =
            stage_messages(s, address, sizeof(struct mmsghdr), r->room[i] / sizeof(struct mmsghdr));
        break;
    default:
        *staged = stage_copy(s, address, r->room[i]);
    }
}

static bool is_written(const struct call_arg *arg) { return KIND(arg->kind) & WRITTEN_KINDS; }

void receive_prepare(struct reception *r, const struct call *c, bool through_scratch) {
    struct thread *t = c->thread;
    for (int i = 0; i < c->spec->arity; i++)
        if (is_written(&c->spec->args[i]))
            r->room[i] = room_of(c, &c->spec->args[i]);

    input_begin(&r->input, c);
    while (through_scratch) {
        struct stage s = {t->scratch, t->scratch_size, 0};
        for (int i = 0; i < c->spec->arity; i++)
            if (is_written(&c->spec->args[i]))
                stage_argument(&s, r, c, i);
        if (s.used <= s.size)
            return;
        memcpy(r->args, c->args, sizeof r->args);
        if (!thread_scratch(t, s.used)) {
            log_gap(GAP_NO_MEMORY, 0);
            return;
        }
    }
}

// Logs `size` bytes at the guest's address, after bringing them from where the kernel wrote.
static void deliver(u64 address, u64 staged, u64 size) {
    if (!address || !size)
        return;
    if (staged != address)
        guest_write(address, (void *)staged, size);
    log_write(address, size);
}

// The same for the data of a call that reads.
static FAST_PATH void deliver_data(struct input *in, u64 address, u64 staged, u64 size) {
    if (!address || !size)
        return;
    if (staged != address)
        guest_write(address, (void *)staged, size);
    input_log(in, (struct range){address, address + size});
}

static void deliver_iovecs(struct input *in, struct iovec_walk walk, u64 staged_array) {
    bool staged = staged_array != walk.array;
    u64 source = staged ? (u64)((struct iovec *)staged_array)->iov_base : 0;
    for (struct range buffer; iovec_next(&walk, &buffer); source += size_of(buffer))
        deliver_data(in, buffer.start, staged ? source : buffer.start, size_of(buffer));
}

static void deliver_message(struct input *in, u64 address, u64 staged, u64 bytes) {
    struct msghdr own, filled;
    if (!guest_read(&own, address, sizeof own) || !guest_read(&filled, staged, sizeof filled))
        return;
    deliver_iovecs(in, (struct iovec_walk){(u64)own.msg_iov, own.msg_iovlen, bytes},
                   (u64)filled.msg_iov);
    // Without a copy the name's room is no longer known, but logging too much does no harm.
    deliver((u64)own.msg_name, (u64)filled.msg_name,
            min(min(own.msg_namelen, filled.msg_namelen), MAX_NAME));
    deliver((u64)own.msg_control, (u64)filled.msg_control, filled.msg_controllen);
    own.msg_namelen = filled.msg_namelen;
    own.msg_controllen = filled.msg_controllen;
    own.msg_flags = filled.msg_flags;
    guest_set(address, &own, sizeof own);
}

static void deliver_messages(struct input *in, u64 address, u64 staged, u64 count, bool received) {
    struct mmsghdr *own = (void *)address, *filled = (void *)staged;
    for (u64 i = 0; i < count; i++) {
        u32 bytes;
        deliver((u64)&own[i].msg_len, (u64)&filled[i].msg_len, sizeof bytes);
        if (received && guest_read(&bytes, (u64)&own[i].msg_len, sizeof bytes))
            deliver_message(in, (u64)&own[i], (u64)&filled[i], bytes);
    }
}

// Another thread may have edited the rest of the array meanwhile.
static void deliver_poll_results(u64 address, u64 staged, u64 size) {
    for (u64 at = offsetof(struct pollfd, revents); staged != address && at < size;
         at += sizeof(struct pollfd))
        guest_write(address + at, (void *)(staged + at), sizeof(short));
    deliver(address, address, size);
}

static void deliver_argument(struct reception *r, const struct call *c, int i, long result) {
    const struct call_arg *arg = &c->spec->args[i];
    u64 address = c->args[i], staged = r->args[i], count = c->args[arg->count];
    u64 done = failed(result) ? 0 : result;
    u32 length;
    switch (arg->kind) {
    case ARG_OUT_RESULT:
        deliver_data(&r->input, address, staged, min(done * arg->size, r->room[i]));
        break;
    case ARG_OUT_MESSAGE:
        deliver(address, staged, failed(result) ? 0 : min(sizeof(long) + done, r->room[i]));
        break;
    case ARG_OUT_SOCKLEN:
        deliver(count, r->args[arg->count], sizeof length);
        if (count && guest_read(&length, count, sizeof length))
            deliver(address, staged, min(length, r->room[i]));
        break;
    case ARG_RECEIVE_IOV:
        deliver_iovecs(&r->input, (struct iovec_walk){address, (u32)count, done}, staged);
        break;
    case ARG_RECEIVE_MSG:
        if (!failed(result))
            deliver_message(&r->input, address, staged, done);
        break;
    case ARG_SEND_MMSG:
    case ARG_RECEIVE_MMSG:
        deliver_messages(&r->input, address, staged, done, arg->kind == ARG_RECEIVE_MMSG);
        break;
    default:
        if (i == 0 && (c->number == SYS_poll || c->number == SYS_ppoll))
            deliver_poll_results(address, staged, r->room[i]);
        else
            deliver(address, staged, r->room[i]);
    }
}

void receive_finish(struct reception *r, const struct call *c, long result) {
    // Some calls write though they fail, but none does with these, which are the common errors.
    if (result == -EAGAIN || result == -ENOENT || result == RESTART_ALWAYS)
        return;
    if (r->input.kind == INPUT_SOCKET && result > 0)
        keyframe_before_input(c->thread);
    input_end(&r->input, result);
    for (int i = 0; i < c->spec->arity; i++)
        if (is_written(&c->spec->args[i]))
            deliver_argument(r, c, i, result);

    struct thread *t = c->thread;
    if (unlikely(t->scratch_size > KEPT_SCRATCH) && !failed(result) && (u64)result > KEPT_SCRATCH)
        sys(madvise, t->scratch + KEPT_SCRATCH, t->scratch_size - KEPT_SCRATCH, MADV_DONTNEED);
}

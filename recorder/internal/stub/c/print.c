#include "print.h"

#include <linux/futex.h>
#include <unistd.h>

#include "fds.h"
#include "guest.h"
#include "ring.h"
#include "send.h"
#include "turn.h"

// A holder that takes longer is dead, or waits for a reader. Neither may hold up other writers.
#define MAX_LOCK_WAIT (100 * MILLISECOND)

enum { FREE, HELD, WANTED };

// A call's reply may wait for a slow caller, which must not hold up other calls.
static u32 *lock_of(const struct thread *t, enum stream stream) {
    return &tree->printing[stream < STREAM_REPLY
                               ? 0
                               : 1 + t->process->outputs.call % (PRINT_LOCKS - 1)];
}

static void lock(struct thread *t, enum stream stream) {
    u32 *word = lock_of(t, stream);
    if (likely(replace(word, FREE, HELD)))
        return;
    turn_release(t); // the holder may need the turn to finish
    struct timespec limit = duration(MAX_LOCK_WAIT);
    while (exchange(word, WANTED) != FREE &&
           sys(futex, word, FUTEX_WAIT, WANTED, &limit) != -ETIMEDOUT) {
    }
    turn_acquire(t);
}

static void unlock(const struct thread *t, enum stream stream) {
    u32 *word = lock_of(t, stream);
    if (exchange(word, FREE) == WANTED)
        sys(futex, word, FUTEX_WAKE, 1);
}

// Which arguments name the ends of a call that moves data between descriptors.
struct copy {
    int to, from, offset;
};

static FAST_PATH bool is_copy(const struct call *c, struct copy *copy) {
    switch (c->number) {
    case SYS_sendfile:
        *copy = (struct copy){0, 1, 2};
        return true;
    case SYS_copy_file_range:
    case SYS_splice:
        *copy = (struct copy){2, 0, 1};
        return true;
    case SYS_tee:
        *copy = (struct copy){1, 0, -1};
        return true;
    }
    return false;
}

FAST_PATH void print_begin(struct call *c) {
    struct copy copy = {.to = 0};
    bool sends = c->spec->kinds & SENT_KINDS;
    if (!sends && !is_copy(c, &copy))
        return;
    c->stream = fd_stream(c->thread->process, c->args[copy.to]);
    if (!c->stream)
        return;
    lock(c->thread, c->stream);
    c->order = increment(&tree->order);
    if (sends)
        send_announce(c);
}

// The bytes never were in the guest's memory, so they are read again where the source allows it.
static void log_copied(const struct call *c, struct copy copy, u64 size) {
    int source = c->args[copy.from];
    long end = sys(lseek, source, 0, SEEK_CUR);
    if (copy.offset >= 0 && c->args[copy.offset])
        guest_read(&end, c->args[copy.offset], sizeof end);
    u8 *buffer = thread_scratch(c->thread, MAX_RECORD_DATA);
    while (size && buffer && !failed(end) && logging) {
        long n = sys(pread64, source, buffer, min(size, MAX_RECORD_DATA), end - size);
        if (n <= 0)
            break;
        log_effect_with(RECORD_PRINT_DATA, (struct range){0}, c->order, c->stream, buffer, n);
        size -= n;
    }
    if (size)
        log_effect(RECORD_PRINT_LOST, (struct range){0, size}, c->order, c->stream);
}

void print_end(struct call *c, long result) {
    struct copy copy;
    if (result > 0 && is_copy(c, &copy))
        log_copied(c, copy, result);
    unlock(c->thread, c->stream);
}

void print_settle(struct thread *t) {
    if (thread_count == 1)
        return;
    lock(t, STREAM_STDOUT);
    unlock(t, STREAM_STDOUT);
    if (t->process->outputs.call) {
        lock(t, STREAM_REPLY);
        unlock(t, STREAM_REPLY);
    }
}

#include "futex.h"

#include <linux/futex.h>

#include "guest.h"
#include "interrupt.h"
#include "regions.h"
#include "turn.h"

#define ANY FUTEX_BITSET_MATCH_ANY

static bool is_shared(u64 address) {
    const struct region *r = region_at(address);
    return r && (r->flags & REGION_SHARED);
}

void futex_wake_one(u64 address) {
    if (is_shared(address))
        sys(futex, address, FUTEX_WAKE, 1);
    else
        turn_wake(address, ANY, 1, 0, 0);
}

// Parks the caller. `operation` is the kernel's kind of wait that reads the guest's timeout as the
// guest meant it.
static long park(struct call *c, u32 operation, u32 bits) {
    struct thread *t = c->thread;
    struct timespec timeout;
    if (c->args[3] && !guest_read(&timeout, c->args[3], sizeof timeout))
        return -EFAULT;
    u64 wait[6] = {(u64)&t->granted,
                   operation | FUTEX_PRIVATE_FLAG,
                   false,
                   c->args[3] ? (u64)&timeout : 0,
                   0,
                   ANY};
    t->slices = 0;
    turn_park(t, c->args[0], bits);
    long result = 0;
    while (result == 0 && !load(&t->granted))
        result = call_until_signal(t, SYS_futex, wait);
    return turn_unpark(t) ? 0 : result;
}

static long wait(struct call *c, u32 bits) {
    u32 word;
    if (!bits)
        return -EINVAL;
    if (!guest_read(&word, c->args[0], sizeof word))
        return -EFAULT;
    return word == (u32)c->args[2] ? park(c, c->args[1], bits) : -EAGAIN;
}

// The kernel wakes one even when it is asked for none.
static long wake(u64 address, i32 count, u32 bits) {
    return bits ? (long)turn_wake(address, bits, count > 0 ? count : 1, 0, 0) : -EINVAL;
}

static long requeue(const u64 *args, bool compare) {
    u32 word;
    if ((i32)args[2] < 0 || (i32)args[3] < 0)
        return -EINVAL;
    if (compare && !guest_read(&word, args[0], sizeof word))
        return -EFAULT;
    if (compare && word != (u32)args[5])
        return -EAGAIN;
    return turn_wake(args[0], ANY, args[2], args[3], args[4]);
}

// The kernel does the arithmetic on a copy, on which no thread of its own waits. Waking the second
// futex whatever the comparison says is allowed, as waiters have to expect spurious wake-ups.
static long wake_and_modify(const u64 *args) {
    u32 word;
    if (!guest_read(&word, args[4], sizeof word))
        return -EFAULT;
    long result = sys(futex, &word, FUTEX_WAKE_OP_PRIVATE, 0, 0, &word, args[5]);
    if (failed(result))
        return result;
    if (!guest_set(args[4], &word, sizeof word))
        return -EFAULT;
    return wake(args[0], args[2], ANY) + wake(args[4], args[3], ANY);
}

static long lock_inheriting(struct call *c, u32 command) {
    u64 address = c->args[0];
    u32 tid = c->thread->tid, word;
    for (bool waited = false;; waited = true) {
        if (!guest_read(&word, address, sizeof word))
            return -EFAULT;
        u32 owner = word & FUTEX_TID_MASK;
        if (owner == tid)
            return waited ? 0 : -EDEADLK;
        if (owner && command == FUTEX_TRYLOCK_PI)
            return -EAGAIN;
        word |= owner ? FUTEX_WAITERS : tid;
        if (!guest_set(address, &word, sizeof word))
            return -EFAULT;
        if (!owner)
            return 0;
        u32 clock =
            command == FUTEX_LOCK_PI ? FUTEX_CLOCK_REALTIME : c->args[1] & FUTEX_CLOCK_REALTIME;
        long result = park(c, FUTEX_WAIT_BITSET | clock, ANY);
        if (result)
            return result == -EINTR || result == RESTART_IF_ALLOWED ? RESTART_ALWAYS : result;
    }
}

// The lock is left free with its waiters bit set, so whoever wants it next comes to the stub.
static long unlock_inheriting(struct call *c) {
    u64 address = c->args[0];
    u32 word;
    if (!guest_read(&word, address, sizeof word))
        return -EFAULT;
    if ((word & FUTEX_TID_MASK) != c->thread->tid)
        return -EPERM;
    word = turn_wake(address, ANY, 1, 0, 0) ? FUTEX_WAITERS : 0;
    return guest_set(address, &word, sizeof word) ? 0 : -EFAULT;
}

static long in_kernel(struct call *c, u32 command) {
    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET)
        return sys_with(SYS_futex, c->args);
    long result = call_waiting(c, c->args);
    if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)
        log_write(command == FUTEX_WAKE_OP ? c->args[4] : c->args[0], sizeof(u32));
    bool locks = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
    return locks && result == RESTART_IF_ALLOWED ? RESTART_ALWAYS : result;
}

long futex_call(struct call *c) {
    const u64 *args = c->args;
    u32 command = args[1] & FUTEX_CMD_MASK;
    if (args[0] % sizeof(u32))
        return -EINVAL;
    if (!(args[1] & FUTEX_PRIVATE_FLAG) && is_shared(args[0]))
        return in_kernel(c, command);
    switch (command) {
    case FUTEX_WAIT:
        return wait(c, ANY);
    case FUTEX_WAIT_BITSET:
        return wait(c, args[5]);
    case FUTEX_WAKE:
        return wake(args[0], args[2], ANY);
    case FUTEX_WAKE_BITSET:
        return wake(args[0], args[2], args[5]);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return requeue(args, command == FUTEX_CMP_REQUEUE);
    case FUTEX_WAKE_OP:
        return wake_and_modify(args);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
    case FUTEX_TRYLOCK_PI:
        return lock_inheriting(c, command);
    case FUTEX_UNLOCK_PI:
        return unlock_inheriting(c);
    default: // the requeueing kinds of PI, which no current C library uses
        return -ENOSYS;
    }
}

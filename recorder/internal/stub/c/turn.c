#include "turn.h"

#include <linux/futex.h>

#include "lease.h"
#include "log.h"
#include "ring.h"
#include "sharing.h"

#define SLICE_TICKS (4UL << 20) // one or two milliseconds

// A thread that is woken this often from one futex with nothing to show for it is losing a race
// for a lock, which the waker takes again before its turn ends.
#define STARVING_ROUNDS 3

struct list {
    struct thread *first, *last;
};

static u32 lock_word; // 0: free, 1: held, 2: held and waited for
static struct thread *holder;
static struct list line, parked;
static u32 lent;      // how many vfork children there are
static u64 slice_end; // for the holder

static void sleep_on(u32 *word, u32 value);

static void lock(void) {
    if (likely(replace(&lock_word, 0, 1)))
        return;
    while (exchange(&lock_word, 2) != 0)
        sleep_on(&lock_word, 2);
}

static void unlock(void) {
    if (unlikely(exchange(&lock_word, 0) == 2))
        sys(futex, &lock_word, FUTEX_WAKE_PRIVATE, 1);
}

static void append(struct list *list, struct thread *t) {
    t->next_in_line = NULL;
    store(list->first ? &list->last->next_in_line : &list->first, t);
    list->last = t;
}

static void remove(struct list *list, struct thread *t) {
    struct thread **link = &list->first, *previous = NULL;
    for (; *link && *link != t; link = &previous->next_in_line)
        previous = *link;
    if (!*link)
        return;
    store(link, t->next_in_line);
    if (list->last == t)
        list->last = previous;
}

static void join_line(struct thread *t) {
    t->in_line_since = ticks();
    append(&line, t);
}

void turn_init(struct thread *t) {
    lock_word = lent = 0;
    line = parked = (struct list){0};
    holder = t;
}

// Hands the turn to the first in line, and unlocks.
static void pass_on(void) {
    struct thread *next = holder = line.first;
    if (next) {
        store(&line.first, next->next_in_line);
        store(&next->granted, true);
    }
    unlock();
    if (next)
        sys(futex, &next->granted, FUTEX_WAKE_PRIVATE, 1);
}

static bool has_orphan(void) {
    for (struct thread *t = thread_after(NULL); t; t = thread_after(t))
        if (t->vfork_args && !load(&t->vfork_parent->alive))
            return true;
    return false;
}

// A vfork child lives on when its parent's process exits, execs or is killed. The threads that had
// the turn or the lock are gone then, and so is the log.
static void bury_parent(void) {
    static u32 buried;
    if (exchange(&buried, true))
        return;
    logging = false;
    lease_forget();
    ring_switch(NO_SLOT);
    lock_word = 2;
    for (struct thread *t = line.first, *next; t; t = next) {
        next = t->next_in_line;
        if (!t->vfork_args)
            remove(&line, t);
    }
    parked = (struct list){0};
    if (holder && holder->vfork_args)
        unlock();
    else
        pass_on();
}

static void sleep_on(u32 *word, u32 value) {
    struct timespec step = duration(50 * MILLISECOND);
    if (sys(futex, word, FUTEX_WAIT_PRIVATE, value, load(&lent) ? &step : NULL) == -ETIMEDOUT &&
        has_orphan())
        bury_parent();
}

static void begin_turn(struct thread *t) {
    if (unlikely(t->thaws != thaws))
        thread_attach(t);
    log_thread(t);
    sharing_acquire();
    u64 now = ticks();
    t->waited = t->in_line_since ? now - t->in_line_since : 0;
    t->in_line_since = 0;
    slice_end = now + SLICE_TICKS;
}

void turn_await(struct thread *t) {
    while (!load(&t->granted))
        sleep_on(&t->granted, false);
    t->granted = false;
    begin_turn(t);
}

// Takes the turn or waits in line for it, and unlocks.
static void take(struct thread *t) {
    if (holder) {
        join_line(t);
        unlock();
        turn_await(t);
    } else {
        holder = t;
        unlock();
        begin_turn(t);
    }
}

// The lease goes with the turn to another thread, unless another process waits for it.
static void release_lease(void) {
    if (!load(&line.first) || lease_is_wanted())
        sharing_release();
}

void turn_release(struct thread *t) {
    t->contended_rounds = 0;
    release_lease();
    lock();
    pass_on();
}

void turn_acquire(struct thread *t) {
    lock();
    take(t);
}

void turn_yield(struct thread *t) {
    if (!turn_is_wanted())
        return;
    turn_release(t);
    turn_acquire(t);
}

FAST_PATH bool turn_is_shared(void) { return thread_count > 1 || lease_held; }

FAST_PATH bool turn_is_wanted(void) { return load(&line.first) || lease_is_wanted(); }

FAST_PATH bool turn_is_over(u64 now) { return now > slice_end && turn_is_wanted(); }

void turn_cut_short(void) { slice_end = 0; }

void turn_enqueue(struct thread *t) {
    lock();
    join_line(t);
    unlock();
}

void turn_lend(struct thread *child) {
    lock();
    lent++;
    holder = child;
    unlock();
}

void turn_reclaim(struct thread *parent, struct thread *child) {
    lock();
    lent--;
    remove(&line, child);
    remove(&parked, child);
    if (holder == child)
        holder = NULL;
    take(parent);
}

void turn_park(struct thread *t, u64 futex, u32 bits) {
    t->contended_rounds = futex == t->contended_futex ? t->contended_rounds + 1 : 0;
    t->contended_futex = futex;
    release_lease();
    lock();
    t->futex = futex;
    t->futex_bits = bits;
    append(&parked, t);
    pass_on();
}

bool turn_unpark(struct thread *t) {
    lock();
    if (!t->futex) {
        unlock();
        turn_await(t);
        return true;
    }
    t->futex = t->contended_futex = 0;
    remove(&parked, t);
    take(t);
    return false;
}

u32 turn_wake(u64 futex, u32 bits, u32 count, u32 requeue, u64 target) {
    u32 woken = 0, moved = 0;
    lock();
    for (struct thread *t = parked.first, *next; t && (woken < count || moved < requeue);
         t = next) {
        next = t->next_in_line;
        if (t->futex != futex || !(t->futex_bits & bits))
            continue;
        if (woken == count) {
            t->futex = target;
            moved++;
            continue;
        }
        t->futex = 0;
        remove(&parked, t);
        join_line(t);
        woken++;
        if (t->contended_rounds >= STARVING_ROUNDS) {
            t->contended_rounds = 0;
            turn_cut_short();
        }
    }
    unlock();
    return woken + moved;
}

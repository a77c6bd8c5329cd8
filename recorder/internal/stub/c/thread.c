#include "thread.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <sys/mman.h>

#include "arena.h"
#include "entry.h"
#include "futex.h"
#include "guest.h"
#include "log.h"
#include "preempt.h"
#include "signals.h"
#include "turn.h"

struct process own_process;
u32 thread_count, thaws;
volatile char dispatch_selector = SYSCALL_DISPATCH_FILTER_BLOCK;

static struct thread *threads;

static struct thread *new_block(void) {
    u8 *block = arena_map(PAGE + THREAD_STACK_SIZE + sizeof(struct thread));
    if (!block)
        return NULL;
    sys(mprotect, block, PAGE, PROT_NONE);
    struct thread *t = (struct thread *)(block + PAGE + THREAD_STACK_SIZE);
    t->next = threads;
    return threads = t;
}

struct thread *thread_new(void) {
    struct thread *t = threads;
    while (t && load(&t->alive))
        t = t->next;
    if (!t && !(t = new_block()))
        return NULL;

    struct thread *next = t->next;
    u8 *scratch = t->scratch;
    u64 scratch_size = t->scratch_size;
    memset(t, 0, offsetof(struct thread, info));
    t->next = next;
    t->scratch = scratch;
    t->scratch_size = scratch_size;
    t->alive = true;
    t->altstack.ss_flags = SS_DISABLE;
    return t;
}

struct thread *thread_after(struct thread *t) {
    do
        t = t ? t->next : threads;
    while (t && !(t->alive && t->process));
    return t;
}

u8 *thread_scratch(struct thread *t, u64 size) {
    if (size <= t->scratch_size)
        return t->scratch;
    size = align_up(size, 256 * KIB);
    arena_unmap(t->scratch);
    t->scratch = arena_map(size);
    t->scratch_size = t->scratch ? size : 0;
    return t->scratch;
}

long thread_attach(struct thread *t) {
    stack_t stack = {.ss_sp = (u8 *)t - THREAD_STACK_SIZE, .ss_size = THREAD_STACK_SIZE};
    sys(sigaltstack, &stack);
    t->tid = sys(gettid);
    t->thaws = load(&thaws);
    if (!t->vfork_args)
        sys(set_tid_address, &t->alive);
    preempt_start_timer(t);
    struct range text = stub_text();
    return sys(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, text.start, size_of(text),
               &dispatch_selector);
}

void threads_stop_timers(void) {
    for (struct thread *t = thread_after(NULL); t; t = thread_after(t))
        sys(timer_delete, t->timer);
}

void thread_keep_only(struct thread *t) {
    for (struct thread *other = threads; other; other = other->next)
        other->alive = other == t;
    thread_count = 1;
    t->borrows_memory = false;
    t->vfork_args = NULL;
    if (t->process != &own_process)
        t->process = memcpy(&own_process, t->process, sizeof own_process);
}

static void abandon_robust_futex(struct thread *t, u64 entry, long offset) {
    u64 address = (entry & ~1UL) + offset;
    u32 word;
    if (!guest_read(&word, address, sizeof word) || (word & FUTEX_TID_MASK) != t->tid)
        return;
    word = (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED;
    guest_set(address, &word, sizeof word);
    if (word & FUTEX_WAITERS)
        futex_wake_one(address);
}

void thread_abandon_robust_list(struct thread *t) {
    struct robust_list_head head;
    if (!t->robust_list || !guest_read(&head, t->robust_list, sizeof head))
        return;
    u64 entry = (u64)head.list.next, next;
    for (int n = 0; n < ROBUST_LIST_LIMIT && entry != t->robust_list; n++, entry = next) {
        if (!guest_read(&next, entry & ~1UL, sizeof next))
            break;
        abandon_robust_futex(t, entry, head.futex_offset);
    }
    if (head.list_op_pending)
        abandon_robust_futex(t, (u64)head.list_op_pending, head.futex_offset);
    sys(set_robust_list, NULL, sizeof head);
}

void thread_release_futexes(struct thread *t) {
    thread_abandon_robust_list(t);
    u32 zero = 0;
    if (t->clear_tid && guest_set(t->clear_tid, &zero, sizeof zero))
        futex_wake_one(t->clear_tid);
}

void thread_exit(struct thread *t, int status) {
    // A vfork parent takes the turn back, and clears up, once it wakes.
    if (!t->vfork_args) {
        log_event(RECORD_THREAD_END, 0, 0, 0);
        if (!confined)
            sys(timer_delete, t->timer);
        thread_count--;
        t->process = NULL;
        turn_release(t);
    }
    for (;;)
        sys(exit, status);
}

#include "clone.h"

#include <linux/sched.h>

#include "copier.h"
#include "fds.h"
#include "guest.h"
#include "kept.h"
#include "lease.h"
#include "lessons.h"
#include "memory.h"
#include "print.h"
#include "ring.h"
#include "sharing.h"
#include "signals.h"
#include "turn.h"
#include "unforked.h"

enum { FLAGS, STACK, PARENT_WORD, CHILD_WORD, TLS }; // the arguments of clone

// The kernel would write these words at a moment of its own, so the stub writes them.
#define CHILD_WORD_FLAGS (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)

static void start_in_guest(struct thread *t, const u64 args[6]) {
    t->regs[RAX] = 0;
    if (args[STACK])
        t->regs[RSP] = args[STACK];
    t->clear_tid = args[FLAGS] & CLONE_CHILD_CLEARTID ? args[CHILD_WORD] : 0;
    t->robust_list = 0;
}

static void log_parent_word(const u64 args[6]) {
    if (args[FLAGS] & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        log_write(args[PARENT_WORD], sizeof(u32));
}

static noreturn void run_thread(struct thread *t) {
    thread_attach(t);
    signals_unblock(t);
    turn_await(t);
    resume(t, ticks());
}

static noreturn void run_vfork_child(struct thread *t) {
    thread_attach(t);
    log_thread(t);
    // The parent is asleep inside its clone call, and cannot log what that wrote.
    const u64 *args = t->vfork_args;
    log_parent_word(args);
    if (args[FLAGS] & CLONE_CHILD_SETTID)
        guest_set(args[CHILD_WORD], &t->tid, sizeof t->tid);
    signals_unblock(t);
    resume(t, ticks());
}

static struct thread *new_child(struct thread *parent, const u64 args[6]) {
    struct thread *child = thread_new();
    if (!child)
        return NULL;
    memcpy(child->regs, parent->regs, sizeof child->regs);
    start_in_guest(child, args);
    child->mask = parent->mask;
    child->process = parent->process;
    if (!(args[FLAGS] & CLONE_THREAD)) {
        child->borrows_memory = true;
        child->process = memcpy(&child->borrower_process, parent->process, sizeof *child->process);
    }
    return child;
}

static long start_thread(struct thread *parent, const u64 args[6]) {
    struct thread *child = new_child(parent, args);
    if (!child)
        return -EAGAIN;
    u64 flags = (args[FLAGS] & ~CHILD_WORD_FLAGS) | CLONE_CHILD_CLEARTID;
    long tid = clone_onto(flags, child, args[PARENT_WORD], &child->alive, args[TLS], run_thread);
    if (failed(tid)) {
        child->alive = false;
        return tid;
    }
    child->tid = tid;
    thread_count++;
    log_parent_word(args);
    if (args[FLAGS] & CLONE_CHILD_SETTID)
        guest_set(args[CHILD_WORD], &child->tid, sizeof child->tid);
    if (child->borrows_memory)
        log_gap(GAP_SHARED_ADDRESS_SPACE, 0);
    turn_enqueue(child);
    return tid;
}

static long start_vfork_child(struct thread *parent, const u64 args[6]) {
    struct thread *child = new_child(parent, args);
    if (!child)
        return -EAGAIN;
    child->vfork_args = args;
    child->vfork_parent = parent;
    child->altstack = parent->altstack;
    thread_count++;
    turn_lend(child);
    long pid = clone_onto(args[FLAGS] & ~CHILD_WORD_FLAGS, child, args[PARENT_WORD], NULL,
                          args[TLS], run_vfork_child);
    turn_reclaim(parent, child);
    thread_count--;
    if (!failed(pid)) {
        if (child->departure == STILL_HERE) // killed, with writes that nobody has logged
            log_gap(GAP_SHARED_ADDRESS_SPACE, 0);
        log_other_thread(pid);
        if (child->departure == LEFT_UNRECORDED)
            log_child(NO_SLOT);
        log_event(RECORD_THREAD_END, 0, 0, 0);
        log_thread(parent);
    }
    child->alive = false;
    return pid;
}

static noreturn void become_child(struct thread *t, const u64 args[6], int slot) {
    bool parent_is_logged = logging;
    ring_switch(slot);
    slot_occupy(slot);
    thread_keep_only(t);
    turn_init(t);
    thread_attach(t);
    t->caught = 0;
    start_in_guest(t, args);

    copier_forget();
    unforked_clear();
    logging = false;
    kept_release_all();

    log_restart();
    log_other_thread(t->tid);
    if (parent_is_logged)
        log_event(RECORD_FORKED, t->tid, 0, 0);
    else
        log_gap(GAP_PARENT, 0);
    log_thread(t);
    if (args[FLAGS] & CLONE_CHILD_SETTID)
        log_write(args[CHILD_WORD], sizeof(u32));
    sharing_join_as_child();
    memory_log_fork();
    signals_unblock(t);
    resume(t, ticks());
}

static long start_process(struct thread *t, const u64 args[6]) {
    int slot = slot_claim(ROLE_GUEST);
    sharing_join(NULL);
    log_child(slot);
    long pid = sys(clone, args[FLAGS] & ~CLONE_CHILD_CLEARTID, 0, args[PARENT_WORD],
                   args[CHILD_WORD], args[TLS]);
    if (pid == 0)
        become_child(t, args, slot);
    if (failed(pid)) {
        slot_abandon(slot);
        return pid;
    }
    slot_assign(slot, pid);
    log_parent_word(args);
    return pid;
}

long clone_call(struct thread *t, const u64 args[6]) {
    // A child cannot take a signal before it has a stack of its own for that.
    if (!signals_block(t))
        return RESTART_ALWAYS;
    if (args[FLAGS] & CLONE_NEWPID)
        store(&tree->nested, true);
    if (!(args[FLAGS] & CLONE_THREAD))
        fds_share_all(t->process);
    else if (t->process->outputs.call)
        lessons_begin();
    long result = !(args[FLAGS] & CLONE_VM)   ? start_process(t, args)
                  : args[FLAGS] & CLONE_VFORK ? start_vfork_child(t, args)
                                              : start_thread(t, args);
    signals_unblock(t);
    return result;
}

long fork_call(struct thread *t, bool borrows_memory) {
    return clone_call(t, (u64[6]){SIGCHLD | (borrows_memory ? CLONE_VM | CLONE_VFORK : 0)});
}

long exit_call(struct call *c) {
    struct thread *t = c->thread;
    if (c->number == SYS_exit_group && !t->borrows_memory) {
        print_settle(t);
        // The kernel would do this during another process's turn.
        for (struct thread *other = NULL; lease_held && (other = thread_after(other));)
            thread_abandon_robust_list(other);
        sharing_release();
        sys(exit_group, c->args[0]);
    }
    if (!signals_block(t))
        return RESTART_ALWAYS;
    t->departure = LEFT_RECORDED;
    thread_release_futexes(t);
    thread_exit(t, c->args[0]);
}

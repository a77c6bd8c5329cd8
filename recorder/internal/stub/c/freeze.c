#include "freeze.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/mman.h>

#include "copier.h"
#include "entry.h"
#include "kept.h"
#include "lessons.h"
#include "link.h"
#include "log.h"
#include "memory.h"
#include "ring.h"
#include "sharing.h"
#include "signals.h"
#include "state.h"
#include "streams.h"
#include "unchanged.h"

void freeze_prepare_launch(int fds[2]) {
    long file = sys(open, SANDBOX_LAUNCHER, O_RDONLY | O_CLOEXEC);
    if (failed(file))
        return;
    sys(close, fds[IMAGE_FD]);
    fds[IMAGE_FD] = file;
}

bool freeze_is_due(const struct thread *t) {
    return own_slot != NO_SLOT && tree->slot[own_slot].freezes && !t->borrows_memory && !confined;
}

static bool rejoin(int slot) {
    int fds[2] = {NO_FD, NO_FD};
    bool joined = link_join(fds) && ring_reattach(fds[TREE_FD], slot);
    sys(close, fds[IMAGE_FD]);
    sys(close, fds[TREE_FD]);
    return joined;
}

// Libraries keep the state of their random numbers there, so that no two processes have the same.
static void wipe_as_fork_does(void) {
    FOR_EACH_REGION (r) {
        if (r->flags & REGION_WIPED_ON_FORK)
            sys(madvise, r->range.start, size_of(r->range), MADV_DONTNEED);
    }
}

// Copies of one snapshot begin alike only if they have found the same files.
static u64 origin_of(u32 snapshot) {
    u32 files = 0;
    FOR_EACH_REGION (r) {
        files = files * 31 + r->flags + fallible_digest(r->digest, sizeof r->digest);
    }
    return (u64)snapshot << 32 | files | 1;
}

static void become_copy(struct thread *t, u32 snapshot) {
    logging = false;
    sharing_acquire();
    kept_release_all();
    unchanged_forget_all();
    memory_forget_files();
    wipe_as_fork_does();
    streams_find_again(t->process);
    if (!rejoin(NO_SLOT))
        return;
    memory_identify_all(true);
    log_restart();
    log_other_thread(t->tid);
    if (load(&tree->paused))
        log_gap(GAP_PAUSED, 0);
    state_log_restored(t, origin_of(snapshot));
    log_thread(t);
    sharing_join_as_child();
    lessons_begin_again();
}

static void carry_on(int slot) {
    if (rejoin(slot))
        store(&ring->left, GAP_NONE);
    else
        logging = false;
    sharing_acquire();
}

void freeze(struct thread *t) {
    if (!signals_block(t))
        return;
    int slot = own_slot;
    long parent = sys(getppid);
    u32 snapshot = ticks();
    tree->slot[slot].freezes = false;
    copier_end();
    sharing_release();
    store(&ring->left, GAP_FROZEN); // in case it cannot come back
    ring_detach();

    // CRIU makes system calls in the process, and restores neither their dispatch nor a thread's
    // CPU timer.
    threads_stop_timers();
    dispatch_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    sys(tgkill, sys(getpid), t->tid, SIGSTOP);
    dispatch_selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    increment(&thaws);
    thread_attach(t);

    // A copy's parent is outside the container.
    if (sys(getppid) == parent)
        carry_on(slot);
    else
        become_copy(t, snapshot);
    signals_unblock(t);
}

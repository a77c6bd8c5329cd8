#include "copier.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <linux/wait.h>
#include <sys/stat.h>

#include "borrow.h"
#include "lease.h"
#include "log.h"
#include "ring.h"
#include "state.h"
#include "unforked.h"

#define HEAD_START (5 * MILLISECOND)

static long copier; // its process id, until it is reaped
static bool would_be_seen;

void copier_end(void) {
    if (!copier)
        return;
    sys(kill, copier, SIGKILL);
    while (sys(wait4, copier, NULL, __WCLONE, NULL) == -EINTR) {
    }
    copier = 0;
}

void copier_reap(void) {
    if (copier && sys(wait4, copier, NULL, __WCLONE | WNOHANG, NULL) != 0)
        copier = 0;
}

void copier_forget(void) { copier = 0; }

void copier_hide_from_wait(u32 options) {
    if (!(options & (__WALL | __WCLONE)))
        return;
    would_be_seen = true;
    copier_end();
}

// There a copier could become the first process, or keep that from ending.
static bool forks_into_other_namespace(void) {
    struct stat own, of_children;
    return load(&tree->nested) &&
           (failed(sys(stat, "/proc/thread-self/ns/pid", &own)) ||
            failed(sys(stat, "/proc/thread-self/ns/pid_for_children", &of_children)) ||
            own.st_ino != of_children.st_ino);
}

static u64 mapped_pages(void) {
    char text[32] = {0};
    const char *number = text;
    long fd = borrow_descriptor(SYS_open, (u64) "/proc/thread-self/statm", O_RDONLY | O_CLOEXEC);
    sys(read, fd, text, sizeof text - 1);
    sys(close, fd);
    return parse_number(&number, 10);
}

static void yield_to_guest(void) {
    long fd = sys(open, "/proc/self/oom_score_adj", O_WRONLY);
    sys(write, fd, "1000", 4);
    sys(close, fd);
    sys(sched_setscheduler, 0, SCHED_BATCH, &(int){0});
    // On a shared core, the guest gets to finish the response that the fork has held up.
    struct timespec head_start = duration(HEAD_START);
    if (!state_has_volatile_memory())
        sys(nanosleep, &head_start);
}

static noreturn void copy(struct thread *t, int slot, u32 pid, u64 pages) {
    // A driver's mapping is left out of any fork, and the keyframe would lack it unnoticed.
    if (sys(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0 && mapped_pages() == pages) {
        yield_to_guest();
        lease_forget();
        ring_switch(slot);
        slot_occupy(slot);
        state_log_volatile(t, tree->slot[slot].log, pid);
        store(&tree->slot[slot].frozen, true);
        sys(futex, &tree->slot[slot].frozen, FUTEX_WAKE, 1);
        state_log_rest(t);
        ring_doorbell();
    } else {
        slot_abandon(slot);
    }
    for (;;)
        sys(exit_group, 0);
}

static void await_frozen(struct slot *s, u32 keyframe) {
    struct timespec step = duration(PATIENCE_STEP);
    for (struct patience p = {0}; load(&s->state) == SLOT_IN_USE && load(&s->log) == keyframe;) {
        if (load(&s->frozen))
            return;
        if (!patience_lasts(&p))
            return copier_end();
        lease_renew();
        sys(futex, &s->frozen, FUTEX_WAIT, false, &step);
    }
}

bool copier_start(struct thread *t) {
    copier_end();
    if (would_be_seen || !unforked_is_known() || forks_into_other_namespace() ||
        failed(sys(close_range, ~0U, ~0U, 0)))
        return false;
    int slot = slot_claim(ROLE_COPIER);
    if (slot == NO_SLOT)
        return false;
    u32 keyframe = tree->slot[slot].log, pid = sys(getpid);
    log_event(RECORD_KEYFRAME, keyframe, 0, true);

    u64 pages = mapped_pages();
    unforked_suspend();
    // Sharing the descriptors spares copying them, and keeps none open behind the guest's back.
    long child = sys(clone, CLONE_FILES);
    if (child == 0)
        copy(t, slot, pid, pages);
    unforked_restore();
    if (failed(child)) {
        slot_abandon(slot);
        return false;
    }
    copier = child;
    // This wakes nobody, unlike slot_assign: the supervisor might take the guest's core.
    if (!load(&tree->nested))
        replace(&tree->slot[slot].pid, 0, child);
    if (state_has_volatile_memory())
        await_frozen(&tree->slot[slot], keyframe);
    return true;
}

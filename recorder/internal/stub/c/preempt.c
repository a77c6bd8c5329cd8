#include "preempt.h"

#include <sys/mman.h>

#include "clock.h"
#include "entry.h"
#include "interrupt.h"
#include "island.h"
#include "lease.h"
#include "log.h"
#include "maps.h"
#include "patch.h"
#include "probe.h"
#include "ring.h"
#include "signals.h"
#include "traps.h"
#include "turn.h"

// The kernel looks at CPU timers at its own tick, so this comes every 3 to 10 ms.
#define TICK (3 * MILLISECOND)

// Force copies the guest's memory, so it comes only after several times as long as that last took.
#define PATIENCE_PER_COST 8
#define FIRST_PATIENCE (100 * MILLISECOND)
#define LEAST_PATIENCE (20 * MILLISECOND)
#define MOST_PATIENCE SECOND
// A thread that rests amid the instructions of a probe or a detour may rule that out, so
// some more time is spent in the hope of a better place.
#define FOR_BETTER_PLACE (40 * MILLISECOND)

static u64 patience = FIRST_PATIENCE;

void preempt_start_timer(struct thread *t) {
    t->timer = timer_start(t, CLOCK_THREAD_CPUTIME_ID, TIMER_TICK, TICK);
}

void preempt_log_jump(struct thread *t) {
    log_event(RECORD_PREEMPT, 0, 0, t->regs[RIP]);
    log_registers(t, GENERAL_REGISTERS | SEGMENT_BASES);
    log_vectors();
    if (!logging)
        return;
    struct maps maps;
    struct mapping m;
    if (!maps_open(&maps))
        return log_gap(GAP_NO_PROC, 0);
    while (logging && maps_next(&maps, &m))
        if (m.protection & PROT_WRITE)
            maps_log_written(&maps, m.range, m.shared);
    maps_close(&maps);
}

static u64 nanoseconds(void) {
    struct timespec now;
    clock_read(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static noreturn void force(struct thread *t, const ucontext_t *context) {
    trap_capture(t, context);
    if (logging) {
        u64 start = nanoseconds();
        preempt_log_jump(t);
        u64 cost = nanoseconds() - start;
        patience = min(max(PATIENCE_PER_COST * cost, LEAST_PATIENCE), MOST_PATIENCE);
    }
    signals_unblock(t);
    turn_cut_short();
    resume(t, ticks());
}

void preempt_tick(struct thread *t, const siginfo_t *info, const ucontext_t *context) {
    lease_renew();
    u64 address = context->uc_mcontext.gregs[REG_RIP];
    if (t->step_limit)
        return;
    if ((load(&ring->keyframe) & KEYFRAME_MARK) && !island_contains(address))
        force(t, context);
    if (!t->interrupted && !turn_is_wanted())
        return;
    // The first tick only shows where the stall begins.
    if (t->stall_ticks++ == 0) {
        t->stalled = 0;
        return;
    }
    t->stalled += TICK * (1 + info->si_overrun);
    if (logging)
        probes_consider(address, t->stall_ticks - 2);
    u64 due = logging ? patience : 0;
    if (patch_is_sensitive(address) || probes_cover(address))
        due += FOR_BETTER_PLACE;
    // All threads share a probe's saved register, so none may be left in its trampoline.
    if (t->stalled >= due && !island_contains(address))
        force(t, context);
}

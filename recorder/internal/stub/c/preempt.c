#include "preempt.h"

#include <sys/mman.h>

#include "entry.h"
#include "interrupt.h"
#include "lease.h"
#include "log.h"
#include "maps.h"
#include "patch.h"
#include "probe.h"
#include "signals.h"
#include "traps.h"
#include "turn.h"

#define TICK (4 * MILLISECOND)

// In ticks. Force costs megabytes, so the patience before it doubles while stalls keep coming.
#define BEFORE_PROBE 2
#define LEAST_PATIENCE 25
#define MOST_PATIENCE 200
#define FOR_BETTER_PLACE 10
#define CALM (4 * MOST_PATIENCE)

static u64 patience = LEAST_PATIENCE;
static u64 calm_ticks; // since force was last used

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

static noreturn void force(struct thread *t, const ucontext_t *context) {
    trap_capture(t, context);
    patch_note_resting(t->regs[RIP]);
    if (logging) {
        preempt_log_jump(t);
        patience = min(2 * patience, MOST_PATIENCE);
        calm_ticks = 0;
    }
    signals_unblock(t);
    turn_cut_short();
    resume(t, ticks());
}

void preempt_tick(struct thread *t, const ucontext_t *context, bool in_guest) {
    if (!in_guest)
        return;
    lease_renew();
    if (++calm_ticks > CALM)
        patience = LEAST_PATIENCE;
    if (!t->interrupted && !turn_is_wanted())
        return;
    // A kernel with a slower tick delivers several periods at once; they count as one.
    if (++t->stall_ticks < BEFORE_PROBE)
        return;
    u64 address = context->uc_mcontext.gregs[REG_RIP];
    if (logging)
        probes_consider(address, t->stall_ticks - BEFORE_PROBE);
    // A thread that rests amid the instructions of a probe or a detour rules that out for good, so
    // a few more ticks are spent in the hope of a better place.
    u64 due = logging ? patience : BEFORE_PROBE;
    if (patch_is_sensitive(address) || probes_cover(address))
        due += FOR_BETTER_PLACE;
    if (t->stall_ticks >= due)
        force(t, context);
}

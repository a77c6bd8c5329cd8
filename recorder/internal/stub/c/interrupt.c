#include "interrupt.h"

#include "guest.h"
#include "signals.h"

#define NUDGE_PERIOD (MILLISECOND / 5)

void interrupt_call(ucontext_t *context) {
    greg_t *regs = context->uc_mcontext.gregs;
    if ((u64)regs[REG_RIP] < (u64)guarded_call_begin ||
        (u64)regs[REG_RIP] > (u64)guarded_call_instruction)
        return;
    bool restarted = (u64)regs[REG_RCX] == (u64)guarded_call_return;
    regs[REG_RAX] = restarted ? RESTART_IF_ALLOWED : RESTART_ALWAYS;
    regs[REG_RIP] = (u64)guarded_call_return;
}

long timer_start(const struct thread *t, int clock, int value, long period) {
    struct sigevent event = {.sigev_value.sival_int = value,
                             .sigev_signo = SIGTICK,
                             .sigev_notify = SIGEV_THREAD_ID,
                             ._sigev_un._tid = t->tid};
    int timer;
    long result = confined ? -EPERM : sys(timer_create, clock, &event, &timer);
    if (failed(result))
        return result;
    sys(timer_settime, timer, 0, &((struct itimerspec){duration(period), duration(period)}), NULL);
    return timer;
}

// The signal was caught before the call, perhaps long before. Running the handler first would lose
// the wake-up of a guest that has already looked at its flag, and EINTR would be wrong for a call
// that does not block. So the call is made, and interrupted if it does.
static long call_briefly(struct thread *t, long number, const u64 args[6]) {
    long timer = timer_start(t, CLOCK_MONOTONIC, TIMER_NUDGE, NUDGE_PERIOD);
    if (failed(timer))
        return RESTART_ALWAYS;
    u32 never = false;
    long result;
    do
        result = guarded_call(&never, number, args);
    while (result == RESTART_ALWAYS);
    sys(timer_delete, timer);
    return result;
}

long call_again(struct thread *t, long number, const u64 args[6], long result) {
    for (;; result = call_once(t, number, args)) {
        // A call with a mask of its own is made with its signals blocked, and has no such race.
        if (result == RESTART_ALWAYS && t->interrupted)
            return t->restores_mask ? result : call_briefly(t, number, args);
        bool cut_short = result == RESTART_ALWAYS || result == RESTART_IF_ALLOWED ||
                         (result == -EINTR && t->handled);
        if (!cut_short || t->interrupted)
            return result;
    }
}

void wait_mask_begin(struct wait_mask *m, const struct call *c, u64 args[6]) {
    for (int i = 0; i < c->spec->arity; i++) {
        u8 kind = c->spec->args[i].kind;
        if (likely(kind < ARG_SIGMASK) || !args[i])
            continue;
        u64 address = args[i];
        if (kind == ARG_SIGMASK_PAIR)
            address = guest_read(m->pair, address, sizeof m->pair) ? m->pair[0] : 0;
        u64 mask;
        if (!address || !guest_read(&mask, address, sizeof mask))
            return;
        m->real = mask & ~RESERVED_SIGNALS;
        m->pair[0] = (u64)&m->real;
        args[i] = kind == ARG_SIGMASK_PAIR ? (u64)m->pair : (u64)&m->real;

        struct thread *t = c->thread;
        t->mask_to_restore = t->mask;
        t->restores_mask = true;
        t->mask = mask & ~UNBLOCKABLE_SIGNALS;
    }
}

void wait_mask_end(struct thread *t, long result) {
    // The handler that ends the call runs under the call's mask, and its return restores the other.
    if (likely(!t->restores_mask) || (result == -EINTR && t->interrupted))
        return;
    t->mask = t->mask_to_restore;
    t->restores_mask = false;
}

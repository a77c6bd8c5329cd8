#include "signals.h"

#include "guest.h"
#include "interrupt.h"
#include "patch.h"
#include "sigframe.h"
#include "traps.h"

#define SA_RESTORER 0x04000000
#define KNOWN_FLAGS                                                                                \
    (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER |             \
     SA_RESETHAND | SA_RESTORER)
#define MASK_SIZE sizeof(u64)

static bool is_reserved(int signal) { return RESERVED_SIGNALS & SIGNAL_BIT(signal); }
static bool has_handler(const struct action *a) { return a->handler > (u64)SIG_IGN; }
static struct action *action_of(const struct thread *t, int signal) {
    return &t->process->actions[signal - 1];
}
static u64 deliverable(const struct thread *t) { return t->caught & ~t->mask; }
static void set_real_mask(u64 mask) { sys(rt_sigprocmask, SIG_SETMASK, &mask, NULL, MASK_SIZE); }

// Gives the kernel what stands for the guest's action.
static long install(int signal, const struct action *guest, struct action *old) {
    struct action real = *guest;
    if (is_reserved(signal) || has_handler(guest)) {
        // With SA_RESTART the kernel shows which calls can be restarted; see interrupt.c.
        real.flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESTORER |
                     (guest->flags & (SA_NOCLDSTOP | SA_NOCLDWAIT));
        real.restorer = (u64)signal_restorer;
        real.handler = (u64)on_signal;
        real.mask = ~FAULT_SIGNALS;
    }
    if (FAULT_SIGNALS & SIGNAL_BIT(signal)) {
        // This handler leaves without sigreturn, so it must not change the mask.
        real.handler = (u64)on_trap;
        real.flags |= SA_NODEFER;
        real.mask = 0;
    }
    return sys(rt_sigaction, signal, &real, old, MASK_SIZE);
}

void signals_init(struct thread *t) {
    for (int signal = 1; signal <= SIGNALS; signal++)
        if (is_reserved(signal))
            install(signal, &(struct action){0}, action_of(t, signal));
    t->process->known_actions = RESERVED_SIGNALS;
    u64 reserved = RESERVED_SIGNALS;
    sys(rt_sigprocmask, SIG_UNBLOCK, &reserved, &t->mask, MASK_SIZE);
}

static bool try_real_mask(struct thread *t, u64 mask) {
    u64 args[6] = {SIG_SETMASK, (u64)&mask, 0, MASK_SIZE};
    return guarded_call(&t->interrupted, SYS_rt_sigprocmask, args) == 0;
}

static void notice_held(struct thread *t) {
    if (deliverable(t))
        t->interrupted = true;
}

bool signals_block(struct thread *t) { return try_real_mask(t, ~FAULT_SIGNALS); }

void signals_unblock(struct thread *t) {
    t->interrupted = false;
    set_real_mask((deliverable(t) & ~RESERVED_SIGNALS ? UINT64_MAX : t->mask) & ~RESERVED_SIGNALS);
    notice_held(t);
}

bool signals_set_mask(struct thread *t, u64 mask) {
    mask &= ~UNBLOCKABLE_SIGNALS;
    if (mask == t->mask)
        return true;
    if (!try_real_mask(t, mask & ~RESERVED_SIGNALS))
        return false;
    t->mask = mask;
    notice_held(t);
    return true;
}

void signals_hand_over(struct thread *t) {
    for (int signal = 1; signal <= SIGNALS; signal++)
        if (is_reserved(signal) && action_of(t, signal)->handler == (u64)SIG_IGN)
            sys(rt_sigaction, signal, action_of(t, signal), NULL, MASK_SIZE);
    set_real_mask(t->mask);
}

void signals_take_back(struct thread *t) {
    for (int signal = 1; signal <= SIGNALS; signal++)
        if (is_reserved(signal) && action_of(t, signal)->handler == (u64)SIG_IGN)
            install(signal, action_of(t, signal), NULL);
    signals_unblock(t);
}

// The kernel drops what is sent to a container's first process, unless that has a handler.
static bool is_init(void) { return sys(getpid) == 1; }

static void send_to_self(const struct thread *t, const siginfo_t *info) {
    sys(rt_tgsigqueueinfo, sys(getpid), t->tid, info->si_signo, info);
}

void signal_raise_fatal(struct thread *t, const siginfo_t *info) {
    // It stays blocked until sigreturn, so that a core dump shows the interrupted registers.
    set_real_mask(UINT64_MAX);
    sys(rt_sigaction, info->si_signo, &(struct action){.handler = (u64)SIG_DFL}, NULL, MASK_SIZE);
    send_to_self(t, info);
    // Most faults come again, but these two have left their instruction behind.
    if ((info->si_signo == SIGTRAP || info->si_signo == SIGSYS) && is_init())
        for (;;)
            sys(exit_group, 128 + info->si_signo);
}

void signal_catch(struct thread *t, const siginfo_t *info, ucontext_t *context) {
    int signal = info->si_signo;
    bool held = is_reserved(signal) && (t->mask & SIGNAL_BIT(signal));
    t->handled = true;
    if (is_reserved(signal) && !held && !has_handler(action_of(t, signal))) {
        if (action_of(t, signal)->handler == (u64)SIG_DFL && !is_init())
            signal_raise_fatal(t, info);
        return;
    }
    t->info[signal - 1] = *info;
    __atomic_or_fetch(&t->caught, SIGNAL_BIT(signal), __ATOMIC_SEQ_CST);
    if (held)
        return;
    t->interrupted = true;
    *(u64 *)&context->uc_sigmask = ~RESERVED_SIGNALS;
    interrupt_call(context);
}

void signals_keep_blocked(const struct thread *t, ucontext_t *context) {
    sys(rt_sigprocmask, SIG_BLOCK, &(u64){~FAULT_SIGNALS}, NULL, MASK_SIZE);
    if (t->interrupted)
        *(u64 *)&context->uc_sigmask = ~RESERVED_SIGNALS;
}

static int take_caught(struct thread *t, u64 among, siginfo_t *info) {
    int signal = __builtin_ctzl(among) + 1;
    *info = t->info[signal - 1];
    __atomic_and_fetch(&t->caught, ~SIGNAL_BIT(signal), __ATOMIC_SEQ_CST);
    return signal;
}

static noreturn void die_of(struct thread *t, const siginfo_t *info) {
    signal_raise_fatal(t, info);
    set_real_mask(~SIGNAL_BIT(info->si_signo));
    // Only a real fault ends a container's first process.
    for (;;)
        __asm__ volatile("hlt");
}

static void enter_handler(struct thread *t, const siginfo_t *info) {
    int signal = info->si_signo;
    struct action *a = action_of(t, signal);
    patch_note_resting(t->regs[RIP]);
    log_event(RECORD_SIGNAL, signal, 0, 0);
    if (!sigframe_push(t, a, info, t->restores_mask ? t->mask_to_restore : t->mask))
        die_of(t, &(siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL});
    t->restores_mask = false;
    t->mask |= a->mask | (a->flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal));
    if (a->flags & SA_RESETHAND) {
        a->handler = (u64)SIG_DFL;
        install(signal, a, NULL);
    }
}

bool signal_deliver_fault(struct thread *t, const siginfo_t *info) {
    if (!has_handler(action_of(t, info->si_signo)) || (t->mask & SIGNAL_BIT(info->si_signo)))
        return false;
    enter_handler(t, info);
    signals_unblock(t);
    return true;
}

void signals_deliver(struct thread *t) {
    while (t->interrupted) {
        if (deliverable(t)) {
            siginfo_t info;
            int signal = take_caught(t, deliverable(t), &info);
            // The action may have changed since the signal was caught.
            if (has_handler(action_of(t, signal)))
                enter_handler(t, &info);
            else if (action_of(t, signal)->handler == (u64)SIG_DFL)
                send_to_self(t, &info);
        }
        if (t->restores_mask)
            t->mask = t->mask_to_restore;
        t->restores_mask = false;
        signals_unblock(t);
    }
}

bool signal_allows_restart(const struct thread *t) {
    if (!deliverable(t))
        return true;
    const struct action *a = action_of(t, __builtin_ctzl(deliverable(t)) + 1);
    return !has_handler(a) || (a->flags & SA_RESTART);
}

long signal_action_call(struct thread *t, const u64 *args) {
    i32 signal = args[0];
    struct action new, old;
    if (args[3] != MASK_SIZE || signal < 1 || signal > SIGNALS)
        return -EINVAL;
    if (args[1] && !guest_read(&new, args[1], sizeof new))
        return -EFAULT;
    if (args[1] && t->interrupted)
        return RESTART_ALWAYS;

    struct action *current = action_of(t, signal);
    if (!(t->process->known_actions & SIGNAL_BIT(signal)) && (args[2] || !args[1]))
        sys(rt_sigaction, signal, NULL, current, MASK_SIZE);
    old = *current;
    if (args[1]) {
        long result = install(signal, &new, NULL);
        if (failed(result))
            return result;
        *current = (struct action){new.handler, new.flags &KNOWN_FLAGS, new.restorer,
                                   new.mask & ~UNBLOCKABLE_SIGNALS};
        if (new.handler == (u64)SIG_IGN)
            __atomic_and_fetch(&t->caught, ~SIGNAL_BIT(signal), __ATOMIC_SEQ_CST);
    }
    t->process->known_actions |= SIGNAL_BIT(signal);
    return !args[2] || guest_set(args[2], &old, sizeof old) ? 0 : -EFAULT;
}

long signal_mask_call(struct thread *t, const u64 *args) {
    u64 old = t->mask, set;
    i32 how = args[0];
    if (args[3] != MASK_SIZE)
        return -EINVAL;
    if (args[1]) {
        if (!guest_read(&set, args[1], sizeof set))
            return -EFAULT;
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        if (!signals_set_mask(t, how == SIG_BLOCK     ? old | set
                                 : how == SIG_UNBLOCK ? old & ~set
                                                      : set))
            return RESTART_ALWAYS;
    }
    return !args[2] || guest_set(args[2], &old, sizeof old) ? 0 : -EFAULT;
}

long signal_pending_call(struct call *c) {
    u64 pending = 0;
    long result = sys(rt_sigpending, &pending, c->args[1]);
    if (failed(result))
        return result;
    pending = (pending | c->thread->caught) & c->thread->mask;
    return guest_set(c->args[0], &pending, c->args[1]) ? 0 : -EFAULT;
}

long signal_wait_call(struct call *c) {
    struct thread *t = c->thread;
    u64 set;
    if (c->args[3] != MASK_SIZE || !guest_read(&set, c->args[0], sizeof set))
        return call_generic(c);
    if (t->caught & set & t->mask) {
        siginfo_t info;
        int signal = take_caught(t, t->caught & set & t->mask, &info);
        return !c->args[1] || guest_set(c->args[1], &info, sizeof info) ? signal : -EFAULT;
    }
    set &= ~SIGNAL_BIT(SIGTICK);
    c->args[0] = (u64)&set;
    return call_generic(c);
}

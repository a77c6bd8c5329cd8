#include "traps.h"

#include <linux/audit.h>

#include "entry.h"
#include "instructions.h"
#include "interrupt.h"
#include "log.h"
#include "preempt.h"
#include "sigframe.h"
#include "signals.h"
#include "step.h"
#include "vectors.h"

#define SYS_USER_DISPATCH 2
#define SYSCALL_OPCODE 0x050f

static struct thread *thread_of(const ucontext_t *context) {
    return (struct thread *)((u8 *)context->uc_stack.ss_sp + context->uc_stack.ss_size);
}

// The stack tells for the kernel's vDSO, which the stub calls.
static bool in_guest(const struct thread *t, const greg_t *regs) {
    struct range stack = {(u64)t - THREAD_STACK_SIZE, (u64)t};
    return !contains(stub_text(), regs[REG_RIP]) && !contains(stack, regs[REG_RSP]);
}

void trap_capture(struct thread *t, const ucontext_t *context) {
    registers_from_context(t->regs, context->uc_mcontext.gregs);
    vectors_load((struct vectors *)context->uc_mcontext.fpregs);
}

// The table does not describe the 32-bit calls.
static noreturn void on_foreign_call(struct thread *t) {
    u64 *r = t->regs;
    log_gap(GAP_FOREIGN_CALL, 0);
    __asm__ volatile("xchg %%rbp, %[bp]; int $0x80; xchg %%rbp, %[bp]"
                     : "+a"(r[RAX])
                     : "b"(r[RBX]), "c"(r[RCX]), "d"(r[RDX]), "S"(r[RSI]),
                       "D"(r[RDI]), [bp] "r"(r[RBP])
                     : "memory");
    resume(t, ticks());
}

static void on_fault(struct thread *t, const siginfo_t *info, const greg_t *regs) {
    t->trap.error = regs[REG_ERR];
    t->trap.number = regs[REG_TRAPNO];
    t->trap.address = regs[REG_CR2];
    // Whether an access gets SIGBUS depends on a file's size, which a replay does not have.
    if (info->si_signo == SIGBUS || info->si_signo == SIGSYS)
        preempt_log_jump(t);
    else
        log_event(RECORD_FAULT, info->si_signo, register_digest(t), t->regs[RIP]);
    if (signal_deliver_fault(t, info))
        resume(t, ticks());
    signal_raise_fatal(t, info);
}

static void on_stub_trap(struct thread *t, const siginfo_t *info, ucontext_t *context) {
    greg_t *rip = &context->uc_mcontext.gregs[REG_RIP];
    if (contains((struct range){(u64)fallible_begin, (u64)fallible_end}, *rip))
        *rip = (u64)fallible_failure;
    // The guest's own call raised it: rt_sigqueueinfo, or one that its seccomp filter traps.
    else if (contains(stub_text(), *rip) && ((u16 *)*rip)[-1] == SYSCALL_OPCODE)
        signal_catch(t, info, context);
    else
        signal_raise_fatal(t, info);
}

static void handle_trap(struct thread *t, int signal, siginfo_t *info, ucontext_t *context) {
    if (info->si_code <= SI_USER)
        return signal_catch(t, info, context);
    if (signal == SIGTRAP && info->si_code == TRAP_TRACE && t->step_limit)
        return step_taken(t, context, in_guest(t, context->uc_mcontext.gregs));
    if (!in_guest(t, context->uc_mcontext.gregs))
        return on_stub_trap(t, info, context);

    trap_capture(t, context);
    if (signal == SIGSYS && info->si_code == SYS_USER_DISPATCH) {
        if (info->si_arch != AUDIT_ARCH_X86_64)
            on_foreign_call(t);
        on_call(t, true);
    }
    if (signal == SIGILL && instruction_emulate(t))
        resume(t, ticks());
    on_fault(t, info, context->uc_mcontext.gregs);
}

void on_trap(int signal, siginfo_t *info, ucontext_t *context) {
    handle_trap(thread_of(context), signal, info, context);
    signals_keep_blocked(thread_of(context), context);
}

void on_signal(int signal, siginfo_t *info, ucontext_t *context) {
    struct thread *t = thread_of(context);
    int timer = signal == SIGTICK && info->si_code == SI_TIMER ? info->si_int : 0;
    if (timer != TIMER_NUDGE && timer != TIMER_TICK)
        return signal_catch(t, info, context);
    t->handled = true;
    if (timer == TIMER_NUDGE)
        interrupt_call(context);
    else if (in_guest(t, context->uc_mcontext.gregs))
        preempt_tick(t, info, context);
}

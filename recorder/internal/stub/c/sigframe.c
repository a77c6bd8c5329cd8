#include "sigframe.h"

#include <ucontext.h>

#include "guest.h"
#include "signals.h"
#include "vectors.h"

#define RED_ZONE 128
#define MIN_ALTSTACK 2048
#define SS_AUTODISARM (1U << 31)
#define USER_SEGMENTS 0x002b000000000033UL // ss and cs
#define CONTEXT_FLAGS 0x7                  // extended state follows, and ss is saved
#define VECTORS_MAGIC 0x46505853
#define VECTORS_END_MAGIC 0x46505845

#define GUEST_FLAGS 0x200cd5UL // the arithmetic flags, direction and ID
#define FIXED_FLAGS 0x202UL
#define DIRECTION_FLAG 0x400UL

// The kernel's rt_sigframe. The C library's ucontext_t has a longer mask.
struct frame {
    u64 return_address;
    u64 flags, link;
    stack_t altstack;
    mcontext_t context;
    u64 mask;
    siginfo_t info;
};

static const u8 context_index[] = {
    [RAX] = REG_RAX, [RCX] = REG_RCX, [RDX] = REG_RDX,    [RBX] = REG_RBX, [RSP] = REG_RSP,
    [RBP] = REG_RBP, [RSI] = REG_RSI, [RDI] = REG_RDI,    [R8] = REG_R8,   [R9] = REG_R9,
    [R10] = REG_R10, [R11] = REG_R11, [R12] = REG_R12,    [R13] = REG_R13, [R14] = REG_R14,
    [R15] = REG_R15, [RIP] = REG_RIP, [RFLAGS] = REG_EFL,
};

void registers_from_context(u64 *regs, const greg_t *context) {
    for (int r = RAX; r <= RFLAGS; r++)
        regs[r] = context[context_index[r]];
    regs[RFLAGS] = (regs[RFLAGS] & GUEST_FLAGS) | FIXED_FLAGS;
}

static bool within_altstack(const struct thread *t, u64 sp) {
    return sp - 1 - (u64)t->altstack.ss_sp < t->altstack.ss_size;
}

static bool on_altstack(const struct thread *t, u64 sp) {
    return !(t->altstack.ss_flags & SS_AUTODISARM) && within_altstack(t, sp);
}

static long set_altstack(struct thread *t, stack_t new) {
    u32 mode = new.ss_flags & ~SS_AUTODISARM;
    if (on_altstack(t, t->regs[RSP]))
        return -EPERM;
    if (mode != 0 && mode != SS_DISABLE && mode != SS_ONSTACK)
        return -EINVAL;
    if (mode == SS_DISABLE)
        new = (stack_t){.ss_flags = new.ss_flags};
    else if (new.ss_size < MIN_ALTSTACK)
        return -ENOMEM;
    t->altstack = new;
    return 0;
}

long sigframe_altstack_call(struct thread *t, u64 new, u64 old) {
    stack_t previous = t->altstack, next;
    previous.ss_flags &= SS_AUTODISARM;
    previous.ss_flags |= !previous.ss_size              ? SS_DISABLE
                         : on_altstack(t, t->regs[RSP]) ? SS_ONSTACK
                                                        : 0;
    if (new) {
        long result = guest_read(&next, new, sizeof next) ? set_altstack(t, next) : -EFAULT;
        if (failed(result))
            return result;
    }
    return !old || guest_set(old, &previous, sizeof previous) ? 0 : -EFAULT;
}

static bool push_vectors(u64 address) {
    struct vectors v;
    u32 end_magic = VECTORS_END_MAGIC;
    vectors_save(&v);
    v.frame.magic = VECTORS_MAGIC;
    v.frame.extended_size = vectors_size + sizeof end_magic;
    v.frame.components = vector_components;
    v.frame.size = vectors_size;
    return guest_set(address, &v, vectors_size) &&
           guest_set(address + vectors_size, &end_magic, sizeof end_magic);
}

bool sigframe_push(struct thread *t, const struct action *a, const siginfo_t *info, u64 mask) {
    u64 sp = t->regs[RSP] - RED_ZONE;
    bool nested = on_altstack(t, t->regs[RSP]);
    bool switches = (a->flags & SA_ONSTACK) && t->altstack.ss_size && !on_altstack(t, sp);
    if (switches)
        sp = (u64)t->altstack.ss_sp + t->altstack.ss_size;
    u64 vectors = align_down(sp - vectors_size - sizeof(u32), 64);
    u64 address = align_down(vectors - sizeof(struct frame), 16) - sizeof(u64);
    if ((nested || switches) && !within_altstack(t, address))
        return false;

    struct frame f = {a->restorer, CONTEXT_FLAGS, 0, t->altstack, {.fpregs = (void *)vectors},
                      mask,        *info};
    greg_t *context = f.context.gregs;
    for (int r = RAX; r <= RFLAGS; r++)
        context[context_index[r]] = t->regs[r];
    context[REG_CSGSFS] = USER_SEGMENTS;
    context[REG_ERR] = t->trap.error;
    context[REG_TRAPNO] = t->trap.number;
    context[REG_CR2] = t->trap.address;
    context[REG_OLDMASK] = mask;
    if (!push_vectors(vectors) || !guest_set(address, &f, sizeof f))
        return false;
    if (t->altstack.ss_flags & SS_AUTODISARM)
        t->altstack = (stack_t){.ss_flags = SS_DISABLE};

    t->regs[RAX] = 0;
    t->regs[RDI] = info->si_signo;
    t->regs[RSI] = address + offsetof(struct frame, info);
    t->regs[RDX] = address + offsetof(struct frame, flags);
    t->regs[RSP] = address;
    t->regs[RIP] = a->handler;
    t->regs[RFLAGS] &= ~DIRECTION_FLAG;
    vectors_reset();
    log_registers(t, GENERAL_REGISTERS);
    log_vectors();
    return true;
}

static bool pop_vectors(u64 address) {
    struct vectors v = {0};
    if (!address) {
        vectors_reset();
        return true;
    }
    if (!guest_read(&v, address, offsetof(struct vectors, in_use)) ||
        (v.frame.magic == VECTORS_MAGIC && !guest_read(&v, address, vectors_size)))
        return false;
    vectors_load_untrusted(&v);
    return true;
}

long sigframe_pop(struct thread *t) {
    struct frame f;
    bool readable = guest_read(&f, t->regs[RSP] - sizeof(u64), offsetof(struct frame, info));
    if (readable && !signals_set_mask(t, f.mask))
        return RESTART_ALWAYS;
    if (!readable || !pop_vectors((u64)f.context.fpregs))
        return sys(tkill, t->tid, SIGSEGV);
    registers_from_context(t->regs, f.context.gregs);
    set_altstack(t, f.altstack);
    log_registers(t, GENERAL_REGISTERS);
    log_vectors();
    return t->regs[RAX];
}

#include "step.h"

#include "guest.h"
#include "island.h"
#include "traps.h"
#include "turn.h"

// A step costs several microseconds. This keeps them to about 2% of a contended thread's time.
#define SLICES_PER_ATTEMPT 8

// Half of the counts are under 16 and a few are in the thousands, since a lock is mostly given up
// soon after the call that it guards.
static u32 choose_count(void) {
    static const u16 ranges[] = {16, 16, 32, 32, 64, 64, 128, 256};
    u64 random = ticks() * 0x9e3779b97f4a7c15 >> 32;
    u32 range = random % 64 == 0 ? 2048 : ranges[random / 64 % COUNT(ranges)];
    return 1 + (random >> 16) % range;
}

// These show the trap flag, enter the kernel, or count differently on different processors.
static bool can_be_stepped(u64 address) {
    u8 code[2];
    while (guest_read(code, address++, sizeof code)) {
        switch (code[0]) {
        case 0x40 ... 0x4f: // prefixes
        case 0x64 ... 0x67:
        case 0xf2 ... 0xf3:
        case 0x26:
        case 0x2e:
        case 0x36:
        case 0x3e:
            continue;
        case 0x8e:          // mov to a segment register
        case 0x9c ... 0x9d: // pushf and popf
        case 0xa4 ... 0xa7: // string instructions
        case 0xaa ... 0xaf:
        case 0xcc ... 0xcf: // int and iret
            return false;
        default:
            return code[0] != 0x0f || code[1] > 0x07; // syscall, and the system group
        }
    }
    return false;
}

void step_end_slice(struct thread *t) {
    if (++t->slices % SLICES_PER_ATTEMPT != 0 || t->interrupted || !can_be_stepped(t->regs[RIP]))
        return turn_yield(t);
    t->steps = 0;
    t->step_limit = choose_count();
    step_into_guest(t);
}

void step_taken(struct thread *t, ucontext_t *context, bool in_guest) {
    greg_t *regs = context->uc_mcontext.gregs;
    if (!in_guest) { // it has come to a gate, and makes its event as usual
        regs[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    bool goes_on = ++t->steps < t->step_limit || island_contains(regs[REG_RIP]);
    if (goes_on && can_be_stepped(regs[REG_RIP]))
        return;
    if (island_contains(regs[REG_RIP])) { // no place to rest, so the attempt is given up
        regs[REG_EFL] &= ~TRAP_FLAG;
        t->step_limit = 0;
        return;
    }
    trap_capture(t, context);
    log_event(RECORD_STEP, t->steps, register_digest(t), t->regs[RIP]);
    resume(t, ticks());
}

#include "instructions.h"

#include <cpuid.h>

#include "log.h"
#include "patch.h"
#include "ring.h"

#define CARRY_FLAG 0x1UL
#define ARITHMETIC_FLAGS 0x8d5UL
#define PORTABLE_STATE 0x7 // x87, SSE and AVX

// The other leaves ignore ecx, so a guest may leave anything there.
static bool has_subleaves(u32 leaf) { return leaf == 7 || leaf == 0xd; }

static u64 emulate_cpuid(u64 *regs) {
    static const u8 outputs[] = {RAX, RBX, RCX, RDX};
    u32 leaf = regs[RAX], subleaf = regs[RCX], values[4];
    __cpuid_count(leaf, subleaf, values[0], values[1], values[2], values[3]);
    for (u32 i = 0; i < min(tree->masks, MAX_CPUID_MASKS); i++) {
        const struct cpuid_mask *m = &tree->mask[i];
        if (m->leaf == leaf && (m->subleaf == subleaf || !has_subleaves(leaf)))
            values[m->reg % 4] &= m->keep;
    }
    for (int i = 0; i < 4; i++)
        regs[outputs[i]] = values[i];
    return REGISTER(RAX) | REGISTER(RBX) | REGISTER(RCX) | REGISTER(RDX);
}

static u64 set_pair(u64 *regs, u64 value) {
    regs[RAX] = (u32)value;
    regs[RDX] = value >> 32;
    return REGISTER(RAX) | REGISTER(RDX);
}

static u64 set_destination(u64 *regs, const struct site *s, u64 value) {
    u64 *to = &regs[s->reg % 16];
    *to = s->width == 2 ? (*to & ~0xffffUL) | (u16)value : s->width == 4 ? (u32)value : value;
    return REGISTER(s->reg % 16);
}

static u64 emulate_random(u64 *regs, const struct site *s) {
    u64 value = 0;
    bool ready = sys(getrandom, &value, sizeof value, 0) == sizeof value;
    regs[RFLAGS] = (regs[RFLAGS] & ~ARITHMETIC_FLAGS) | (ready ? CARRY_FLAG : 0);
    return set_destination(regs, s, value) | REGISTER(RFLAGS);
}

// Returns the registers that changed.
static u64 emulate(u64 *regs, const struct site *s) {
    u32 enabled;
    switch (s->kind) {
    case SITE_CPUID:
        return emulate_cpuid(regs);
    case SITE_RDTSC:
        return set_pair(regs, ticks());
    case SITE_RDTSCP:
        regs[RCX] = tree->cpu;
        return set_pair(regs, ticks()) | REGISTER(RCX);
    case SITE_RDPID:
        return set_destination(regs, s, tree->cpu);
    case SITE_XGETBV:
        __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
        return set_pair(regs, enabled & PORTABLE_STATE);
    default:
        return emulate_random(regs, s);
    }
}

bool instruction_emulate(struct thread *t) {
    const struct site *s = patch_site_at(t->regs[RIP]);
    if (!s || s->kind == SITE_SYSCALL)
        return false;
    log_event(RECORD_INSTRUCTION, s->kind, register_digest(t), t->regs[RIP]);
    u64 changed = emulate(t->regs, s);
    t->regs[RIP] += s->length;
    log_registers(t, changed | REGISTER(RIP));
    return true;
}

#include "instructions.h"

#include <cpuid.h>

#include "guest.h"
#include "ring.h"

#define CARRY_FLAG 0x1UL
#define ARITHMETIC_FLAGS 0x8d5UL
#define PORTABLE_STATE 0x7 // x87, SSE and AVX

#define ESCAPE 0x0f
#define DISABLED_ESCAPE 0x06 // push es, which 64-bit mode lacks
#define MAX_LENGTH 15

struct instruction {
    enum site_kind kind;
    u32 length;
    u32 reg, width; // of the destination, where that is an operand
};

void instruction_disable(u64 address, u32 length) {
    u8 byte = 0;
    for (u64 end = address + length; address < end && byte != DISABLED_ESCAPE; address++)
        if (guest_read(&byte, address, 1) && byte == ESCAPE)
            guest_set(address, &(u8){byte = DISABLED_ESCAPE}, 1);
}

static u8 next_byte(u64 address, struct instruction *i) {
    u8 byte = 0;
    guest_read(&byte, address + i->length++, 1);
    return byte;
}

static enum site_kind kind_of(u8 opcode, u8 modrm, bool repeat) {
    switch (opcode << 8 | (opcode == 0xc7 ? modrm & 0xf8 : modrm)) {
    case 0xa200:
        return SITE_CPUID;
    case 0x3100:
        return SITE_RDTSC;
    case 0x01f9:
        return SITE_RDTSCP;
    case 0x01d0:
        return SITE_XGETBV;
    case 0xc7f0:
        return SITE_RDRAND;
    case 0xc7f8:
        return repeat ? SITE_RDPID : SITE_RDSEED;
    default:
        return 0;
    }
}

static bool decode(u64 address, struct instruction *i) {
    u8 byte, rex = 0;
    bool repeat = false;
    *i = (struct instruction){.width = 4};
    while ((byte = next_byte(address, i)) != DISABLED_ESCAPE) {
        bool is_rex = (byte & 0xf0) == 0x40, is_segment = (byte & 0xe7) == 0x26;
        if (i->length == MAX_LENGTH ||
            !(is_rex || is_segment || (byte & 0xfc) == 0x64 || byte == 0xf3))
            return false;
        rex = is_rex ? byte : 0;
        repeat |= byte == 0xf3;
        i->width = byte == 0x66 ? 2 : i->width;
    }
    u8 opcode = next_byte(address, i);
    u8 modrm = opcode == 0x01 || opcode == 0xc7 ? next_byte(address, i) : 0;
    i->reg = (rex & 1) << 3 | (modrm & 7);
    i->width = rex & 8 ? 8 : i->width;
    return (i->kind = kind_of(opcode, modrm, repeat)) != 0;
}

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

static u64 set_destination(u64 *regs, const struct instruction *i, u64 value) {
    u64 *to = &regs[i->reg];
    *to = i->width == 2 ? (*to & ~0xffffUL) | (u16)value : i->width == 4 ? (u32)value : value;
    return REGISTER(i->reg);
}

static u64 emulate_random(u64 *regs, const struct instruction *i) {
    u64 value = 0;
    bool ready = sys(getrandom, &value, sizeof value, 0) == sizeof value;
    regs[RFLAGS] = (regs[RFLAGS] & ~ARITHMETIC_FLAGS) | (ready ? CARRY_FLAG : 0);
    return set_destination(regs, i, value) | REGISTER(RFLAGS);
}

u32 instruction_enabled_state(void) {
    u32 enabled;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    return enabled & PORTABLE_STATE;
}

// Returns the registers that changed.
static u64 emulate(u64 *regs, const struct instruction *i) {
    switch (i->kind) {
    case SITE_CPUID:
        return emulate_cpuid(regs);
    case SITE_RDTSC:
        return set_pair(regs, ticks());
    case SITE_RDTSCP:
        regs[RCX] = tree->cpu;
        return set_pair(regs, ticks()) | REGISTER(RCX);
    case SITE_RDPID:
        return set_destination(regs, i, tree->cpu);
    case SITE_XGETBV:
        return set_pair(regs, instruction_enabled_state());
    default:
        return emulate_random(regs, i);
    }
}

bool instruction_emulate(struct thread *t) {
    struct instruction i;
    if (!decode(t->regs[RIP], &i))
        return false;
    log_event(RECORD_INSTRUCTION, i.kind, register_digest(t), t->regs[RIP]);
    u64 changed = emulate(t->regs, &i);
    t->regs[RIP] += i.length;
    log_registers(t, changed | REGISTER(RIP));
    return true;
}

#include "island.h"

#include <sys/mman.h>

#include "log.h"

#define CODE_SIZE (48 * KIB)
#define DATA_SIZE (16 * KIB)
#define REACH (GIB + GIB / 2) // leaves room for what the relocated code refers to
#define LOWEST_ADDRESS MIB
#define MAX_ISLANDS 64

struct island {
    u64 start; // of its code, which its data follows
    u32 code_used, data_used;
};

static struct island islands[MAX_ISLANDS];
static u32 island_count;

bool island_contains(u64 address) {
    for (u32 i = 0; i < island_count; i++)
        if (address - islands[i].start < CODE_SIZE)
            return true;
    return false;
}

// Islands go well below their code, which is away from where the heap and later mappings go first.
static struct island *new_island(u64 origin) {
    u64 size = CODE_SIZE + DATA_SIZE;
    u64 address = align_down(origin, size) - min(GIB, align_down(origin, size) - LOWEST_ADDRESS);
    for (int attempt = 0; attempt < 48 && island_count < MAX_ISLANDS; attempt++) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        if (sys(mmap, address, size, PROT_READ | PROT_WRITE, flags, -1, 0) == (long)address) {
            sys(mprotect, address, CODE_SIZE, PROT_READ | PROT_EXEC);
            log_effect(RECORD_MAP, pages_of(address, CODE_SIZE), 0, PROT_READ | PROT_EXEC);
            log_effect(RECORD_MAP, pages_of(address + CODE_SIZE, DATA_SIZE), 0,
                       PROT_READ | PROT_WRITE);
            islands[island_count] = (struct island){.start = address};
            return &islands[island_count++];
        }
        address += attempt < 8 ? size : 48 * MIB;
    }
    return NULL;
}

bool trampoline_begin(struct trampoline *t, u64 origin) {
    struct island *island = NULL;
    for (struct island *i = islands; i < islands + island_count && !island; i++)
        if (i->start - origin + REACH < 2 * REACH && i->code_used + sizeof t->code <= CODE_SIZE)
            island = i;
    if (!island && !(island = new_island(origin)))
        return false;
    *t = (struct trampoline){.island = island, .address = island->start + island->code_used};
    return true;
}

u64 trampoline_data(struct trampoline *t) {
    struct island *i = t->island;
    if (i->data_used == DATA_SIZE)
        return 0;
    i->data_used += TRAMPOLINE_DATA_SIZE;
    return i->start + CODE_SIZE + i->data_used - TRAMPOLINE_DATA_SIZE;
}

void trampoline_emit(struct trampoline *t, const void *code, u32 size) {
    memcpy(t->code + t->size, code, size);
    t->size += size;
}

static void set_displacement(struct trampoline *t, u32 at, i64 value) {
    t->out_of_reach |= value != (i32)value;
    memcpy(t->code + at, &value, sizeof(i32));
}

void trampoline_emit_relative(struct trampoline *t, const char *opcode, u64 target) {
    trampoline_emit(t, opcode, strlen(opcode));
    t->size += sizeof(i32);
    set_displacement(t, t->size - sizeof(i32), target - (t->address + t->size));
}

void trampoline_emit_gate(struct trampoline *t, const char *gate) {
    static const u8 jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    trampoline_emit(t, jump_through_next_word, sizeof jump_through_next_word);
    trampoline_emit(t, &gate, sizeof gate);
}

void trampoline_relocate(struct trampoline *t, const struct site *s, u64 origin) {
    u32 start = t->size, size = min(s->size, MAX_DETOUR_CODE);
    trampoline_emit(t, s->code, size);
    for (u32 at = 0; at + sizeof(i32) <= size; at++) {
        if (!(s->fixups >> at & 1))
            continue;
        i32 displacement;
        memcpy(&displacement, s->code + at, sizeof displacement);
        set_displacement(t, start + at, displacement + (i64)(origin - (t->address + start)));
    }
}

bool trampoline_finish(struct trampoline *t) {
    struct range pages = pages_of(t->address, t->size);
    if (t->out_of_reach ||
        failed(sys(mprotect, pages.start, size_of(pages), PROT_READ | PROT_WRITE)))
        return false;
    memcpy((void *)t->address, t->code, t->size);
    t->island->code_used += align_up(t->size, 16);
    log_effect(RECORD_PROTECT, pages, 0, PROT_READ | PROT_WRITE);
    log_write(t->address, t->size);
    log_effect(RECORD_PROTECT, pages, 0, PROT_READ | PROT_EXEC);
    return sys(mprotect, pages.start, size_of(pages), PROT_READ | PROT_EXEC) == 0;
}

#include "patch.h"

#include <sys/mman.h>

#include "guest.h"
#include "instructions.h"
#include "island.h"
#include "lessons.h"
#include "ring.h"

#define JMP_REL32 0xe9
#define INT3 0xcc
#define OR_BYTE_ON_STACK "\x80\x8c\x24" // then a 32-bit displacement from rsp, and the byte
// A patch costs about as much as five traps, and many sites are passed only once.
#define TRAPS_BEFORE_PATCH 4

#define MAX_RESTING_PLACES 4096

static u64 resting_places[MAX_RESTING_PLACES];
static u32 resting_count;

struct plan {
    const struct site *first, *end;
};

// The sites of r's file from `offset` on. The guest can write the plans, but harms only itself.
static struct plan plan_from(const struct region *r, u64 offset) {
    const struct site *low = (void *)((u8 *)tree + r->plan), *end = low + r->sites;
    for (const struct site *high = end; low < high;) {
        const struct site *middle = low + (high - low) / 2;
        if (middle->offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct plan){low, end};
}

static const struct site *site_at(u64 address) {
    const struct region *r = region_at(address);
    if (!r)
        return NULL;
    struct plan p = plan_from(r, region_offset(r, address));
    return p.first < p.end && p.first->offset == region_offset(r, address) ? p.first : NULL;
}

bool patch_overlaps_site(const struct region *r, struct range bytes) {
    u64 start = region_offset(r, bytes.start), end = region_offset(r, bytes.end);
    struct plan p = plan_from(r, start - min(start, 16));
    for (const struct site *s = p.first; s < p.end && s->offset - s->back < end; s++)
        if (s->offset + s->length > start)
            return true;
    return false;
}

bool patch_is_sensitive(u64 address) {
    const struct region *r = region_at(address);
    if (!r)
        return island_contains(address);
    u64 offset = region_offset(r, address);
    struct plan p = plan_from(r, offset);
    if (p.first == p.end)
        return false;
    u64 jump = p.first->offset - p.first->back;
    return offset > jump && offset < jump + p.first->covers;
}

static bool is_noted(struct range bytes) {
    for (u32 i = 0; i < min(resting_count, MAX_RESTING_PLACES); i++)
        if (contains(bytes, resting_places[i]))
            return true;
    return resting_count > MAX_RESTING_PLACES && !is_empty(bytes);
}

void patch_note_resting(u64 address) {
    if (!patch_is_allowed(region_at(address)) || is_noted((struct range){address, address + 1}))
        return;
    if (resting_count < MAX_RESTING_PLACES)
        resting_places[resting_count] = address;
    resting_count++;
}

bool patch_spares_resting(struct range bytes) {
    for (struct thread *t = thread_after(NULL); t; t = thread_after(t))
        if (contains(bytes, t->regs[RIP]))
            return false;
    return !is_noted(bytes);
}

// The pages stay executable throughout. Where a policy forbids that, this fails before any harm.
static bool open_code(const struct region *r, struct range pages) {
    if (failed(sys(mprotect, pages.start, size_of(pages), r->protection | PROT_READ | PROT_WRITE)))
        return false;
    log_effect(RECORD_PROTECT, pages, 0, PROT_READ | PROT_WRITE);
    return true;
}

static void close_code(const struct region *r, struct range pages) {
    sys(mprotect, pages.start, size_of(pages), r->protection);
    log_effect(RECORD_PROTECT, pages, 0, r->protection);
}

// xsave stores whether the processor takes the vector registers for unused, which a context switch
// may change. It stores their values either way, so they can always be marked as used.
static void patch_xsave(const struct region *r, u64 address, const struct site *s) {
    enum { HEADER = 512, SSE_AND_AVX = 0x6 };
    struct trampoline t;
    if (!patch_is_allowed(r) || !trampoline_begin(&t, address))
        return;
    i32 header = (int8_t)s->code[JUMP_SIZE - 1] + HEADER;
    trampoline_relocate(&t, s, address);
    trampoline_emit(&t, OR_BYTE_ON_STACK, strlen(OR_BYTE_ON_STACK));
    trampoline_emit(&t, &header, sizeof header);
    trampoline_emit(&t, &(u8){instruction_enabled_state() & SSE_AND_AVX}, 1);
    trampoline_emit_relative(&t, JUMP, address + s->length);
    if (trampoline_finish(&t))
        patch_jump(r, address, s, t.address);
}

void patch_instructions(struct region *r) {
    if (!(r->protection & PROT_EXEC) || !r->sites || (r->flags & REGION_REWRITTEN))
        return;
    r->flags |= REGION_REWRITTEN;
    bool opened = false;
    struct plan p = plan_from(r, r->offset);
    for (const struct site *s = p.first; s < p.end; s++) {
        u64 address = region_address(r, s->offset);
        if (address + s->length > r->range.end)
            break;
        if (s->kind == SITE_SYSCALL || s->kind == SITE_XSAVE)
            continue;
        if (!opened && !(opened = open_code(r, r->range)))
            return log_gap(GAP_CANNOT_PATCH, 0);
        instruction_disable(address, s->length);
    }
    if (opened)
        close_code(r, r->range);
    for (const struct site *s = p.first; s < p.end; s++)
        if (s->kind == SITE_XSAVE && region_address(r, s->offset) + s->length <= r->range.end)
            patch_xsave(r, region_address(r, s->offset), s);
}

bool patch_is_allowed(const struct region *r) {
    return r && (r->protection & PROT_EXEC) && (r->flags & ~REGION_REWRITTEN) == REGION_FILE;
}

bool patch_jump(const struct region *r, u64 address, const struct site *s, u64 target) {
    u8 code[UINT8_MAX] = {JMP_REL32};
    i32 distance = target - (address + JUMP_SIZE);
    memcpy(code + 1, &distance, sizeof distance);
    memset(code + JUMP_SIZE, INT3, sizeof code - JUMP_SIZE);
    struct range pages = pages_of(address, s->covers);
    if (!open_code(r, pages))
        return false;
    guest_set(address, code, s->covers);
    close_code(r, pages);
    return true;
}

static bool is_hot(u64 address) {
    static u8 traps[4096];
    u8 *count = &traps[(address ^ address >> 12) % COUNT(traps)];
    *count = (*count + 1) % TRAPS_BEFORE_PATCH;
    return *count == 0;
}

bool patch_detour(u64 address) {
    const struct region *r = region_at(address);
    const struct site *s = site_at(address);
    if (!patch_is_allowed(r) || !s || s->kind != SITE_SYSCALL || address - s->back < r->range.start)
        return false;
    // A path that branches past the jump keeps trapping. No detour starts with a jump of its own.
    u64 jump = address - s->back;
    u8 first;
    if (!guest_read(&first, jump, 1) || first == JMP_REL32 ||
        !patch_spares_resting((struct range){jump + 1, jump + s->covers}))
        return false;

    struct trampoline t;
    if (!trampoline_begin(&t, jump))
        return false;
    trampoline_relocate(&t, s, jump);
    trampoline_emit_relative(&t, LEA_RCX, address + s->length);
    trampoline_emit_gate(&t, call_gate);
    return trampoline_finish(&t) && patch_jump(r, jump, s, t.address);
}

void patch_call_site(u64 address) {
    if (!confined && is_hot(address) && patch_detour(address))
        lessons_teach(region_at(address), site_at(address));
}

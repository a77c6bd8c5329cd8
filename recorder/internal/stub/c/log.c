#include "log.h"

#include "arena.h"
#include "guest.h"
#include "ring.h"
#include "vectors.h"

bool logging, confined;

static u32 epoch;
static u32 logged_tid;

void log_gap(enum gap_reason reason, u64 detail) {
    if (!logging)
        return;
    logging = false;
    struct record_event *e = ring_reserve(RECORD_GAP, sizeof *e, true);
    if (!e)
        return;
    *e = (struct record_event){e->header, ticks(), 0, reason, detail};
    ring_commit();
    ring_doorbell();
}

static FAST_PATH void *reserve(enum record_type type, u32 size) {
    if (unlikely(!logging))
        return NULL;
    void *record = ring_reserve(type, size, false);
    if (unlikely(!record))
        log_gap(GAP_RING_FULL, 0);
    return record;
}

void log_restart(void) {
    logging = true;
    logged_tid = 0;
    epoch++;
}

void log_other_thread(u32 tid) {
    if (tid == logged_tid)
        return;
    logged_tid = tid;
    log_event(RECORD_THREAD, tid, 0, 0);
}

void log_thread(struct thread *t) {
    log_other_thread(t->tid);
    if (likely(t->epoch == epoch))
        return;
    t->epoch = epoch;
    t->core = t->core_seen = 0;
    log_event(RECORD_THREAD_START, 0, 0, 0);
    log_registers(t, GENERAL_REGISTERS | SEGMENT_BASES);
    log_vectors();
}

// The flags are left out, as processors differ in those that an instruction leaves undefined.
u32 register_digest(const struct thread *t) {
    u64 crc = UINT32_MAX;
#pragma GCC unroll 17
    for (int r = RAX; r <= RIP; r++)
        __asm__("crc32q %1, %0" : "+r"(crc) : "m"(t->regs[r]));
    return ~crc;
}

void log_start(u32 pid, const char *program) {
    u64 length = strlen(program);
    struct record_start *s = reserve(RECORD_START, sizeof *s + length);
    if (!s)
        return;
    struct range reserved = arena_reserved();
    s->ticks = ticks();
    s->pid = pid;
    s->gate = (u64)call_gate;
    s->probe = (u64)probe_gate;
    s->reserved = reserved.start;
    s->size = size_of(reserved);
    memcpy(s + 1, program, length);
    ring_commit();
}

void log_event(enum record_type type, u32 number, u32 digest, u64 address) {
    struct record_event *e = reserve(type, sizeof *e);
    if (!e)
        return;
    *e = (struct record_event){e->header, ticks(), digest, number, address};
    ring_commit();
}

// A child is worth naming even during a gap, since its own log may be whole.
void log_child(int slot) {
    struct record_event *e = reserve(RECORD_CHILD, sizeof *e);
    if (!e && ring_has_room())
        e = ring_reserve(RECORD_CHILD, sizeof *e, true);
    if (!e)
        return;
    u32 log = slot == NO_SLOT ? 0 : tree->slot[slot].log;
    *e = (struct record_event){e->header, ticks(), 0, log, increment(&tree->order)};
    ring_commit();
}

void log_enter(const struct thread *t, u64 now) {
    struct record_enter *e = reserve(RECORD_ENTER, sizeof *e);
    if (!e)
        return;
    const u64 *r = t->regs;
    *e = (struct record_enter){
        e->header, now, register_digest(t), r[RAX], {r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]}};
    ring_commit();
}

void log_exit(long result, u64 now, u64 waited) {
    struct record_exit *e = reserve(RECORD_EXIT, sizeof *e);
    if (!e)
        return;
    *e = (struct record_exit){e->header, now, result, waited};
    ring_commit();
}

// The kernel keeps the core's number in a segment's limit. That takes tens of cycles to read, so it
// is read only after about as long as a move to another core takes.
FAST_PATH void log_core(struct thread *t, u64 now) {
    enum { SEGMENT = 15 * 8 + 3, CORE_BITS = 0xfff, MOVE_TICKS = 1 << 15 };
    if (likely(now - t->core_seen < MOVE_TICKS))
        return;
    t->core_seen = now;
    u32 limit;
    bool valid;
    __asm__ volatile("lsl %2, %0" : "=r"(limit), "=@ccz"(valid) : "r"((u32)SEGMENT));
    u32 core = limit & CORE_BITS;
    if (valid && t->core != core + 1) {
        t->core = core + 1;
        log_effect(RECORD_CORE, (struct range){0}, 0, core);
    }
}

void log_clock(const struct thread *t, u64 now, const struct timespec *time) {
    struct record_clock *c = reserve(RECORD_CLOCK, sizeof *c);
    if (!c)
        return;
    c->ticks = now;
    c->digest = register_digest(t);
    c->clock = t->regs[RDI];
    c->address = t->regs[RSI];
    __builtin_memcpy(c->time, time, sizeof c->time);
    ring_commit();
}

static FAST_PATH bool try_effect(enum record_type type, struct range r, u64 offset, u64 value,
                                 const void *data, u32 size) {
    struct record_effect *e = reserve(type, sizeof *e + size);
    if (!e)
        return true;
    *e = (struct record_effect){e->header, r.start, size_of(r), offset, value};
    if (size && !guest_read(e + 1, (u64)data, size))
        return false;
    ring_commit();
    return true;
}

void log_effect_with(enum record_type type, struct range r, u64 offset, u64 value, const void *data,
                     u32 size) {
    try_effect(type, r, offset, value, data, size);
}

void log_effect(enum record_type type, struct range r, u64 offset, u64 value) {
    try_effect(type, r, offset, value, NULL, 0);
}

FAST_PATH void log_socket(enum record_type type, struct record_socket r, u64 data, u32 size) {
    struct record_socket *s = reserve(type, sizeof *s + size);
    if (!s)
        return;
    r.header = s->header;
    r.ticks = ticks();
    *s = r;
    if (!size || guest_read(s + 1, data, size))
        ring_commit();
}

static void log_memory(enum record_type type, u64 address, u64 size, u64 value) {
    // After a fault it goes on by single pages, to find the first that cannot be read.
    bool by_page = false;
    for (u64 end = address + size; address < end && logging;) {
        u64 stop = min(end, by_page ? align_up(address + 1, PAGE) : address + MAX_RECORD_DATA);
        if (try_effect(type, (struct range){address, stop}, 0, value, (void *)address,
                       stop - address))
            address = stop;
        else if (by_page)
            return;
        else
            by_page = true;
    }
}

void log_write(u64 address, u64 size) { log_memory(RECORD_WRITE, address, size, 0); }

void log_image_read(struct range buffer, u64 changed) {
    log_memory(RECORD_IMAGE_READ, buffer.start, size_of(buffer), changed);
}

void log_pages(struct range pages) { log_memory(RECORD_PAGES, pages.start, size_of(pages), 0); }

FAST_PATH void log_saw(u64 label, u64 address, u64 size) {
    if (address && size)
        try_effect(RECORD_SAW, (struct range){label, label}, 0, 0, (void *)address, size);
}

void log_registers(const struct thread *t, u64 which) {
    u64 values[REGISTERS];
    u32 count = 0;
    for (int r = RAX; r <= RFLAGS; r++)
        if (which & REGISTER(r))
            values[count++] = t->regs[r];
    if (which & REGISTER(FS_BASE))
        __asm__ volatile("rdfsbase %0" : "=r"(values[count++]));
    if (which & REGISTER(GS_BASE))
        __asm__ volatile("rdgsbase %0" : "=r"(values[count++]));
    log_effect_with(RECORD_REGISTERS, (struct range){0}, 0, which, values, count * sizeof *values);
}

void log_vectors(void) {
    struct vectors v;
    vectors_save(&v);
    vectors_load(&v); // so that the processor's idea of what is in use is the logged one
    log_effect_with(RECORD_VECTORS, (struct range){0}, 0, 0, &v, sizeof v);
}

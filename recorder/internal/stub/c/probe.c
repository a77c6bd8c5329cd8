#include "probe.h"

#include "guest.h"
#include "island.h"
#include "lessons.h"
#include "link.h"
#include "patch.h"

#define MAX_PROBES 256
#define MAX_WAITING 4 // a few samples of each stall find its hottest code

// A probe's quota of passes is adjusted until it runs out about this often.
#define TARGET_TICKS (6UL << 20)
#define LEAST_QUOTA 64
#define MOST_QUOTA (4UL << 20)
// A probe is watched for this many samples of a stall before it counts as of no help.
#define TRIAL_SAMPLES 2

// In an island's data. That is guest memory, which a replay must be able to compute, so it holds
// only what the probe's code uses.
struct counter {
    u64 saved_rcx, count;
};
_Static_assert(sizeof(struct counter) <= TRAMPOLINE_DATA_SIZE, "a probe's data");

struct probe {
    struct range bytes;
    struct counter *counter;
    u64 quota, refilled;
    u64 trial_sample, trial_count; // when its trial began, and its count then
};

u32 probes_waiting;

static struct candidate {
    u64 address;
    struct site site;
} waiting[MAX_WAITING];
static struct probe planted[MAX_PROBES];
static u32 planted_count;
static u64 samples; // of all stalls so far

static struct range bytes_of(const struct candidate *c) {
    return (struct range){c->address, c->address + c->site.covers};
}

// The length of a probe's site is that of its first instruction.
static struct range interior_of(const struct candidate *c) {
    return (struct range){c->address + c->site.length, bytes_of(c).end};
}

bool probes_cover(u64 address) {
    for (u32 i = 0; i < probes_waiting; i++)
        if (contains(interior_of(&waiting[i]), address))
            return true;
    return false;
}

static bool is_safe(const struct region *r, const struct candidate *c) {
    struct range bytes = bytes_of(c);
    if (bytes.start < r->range.start || bytes.end > r->range.end || c->site.covers < JUMP_SIZE ||
        patch_overlaps_site(r, bytes))
        return false;
    for (u32 i = 0; i < planted_count; i++)
        if (!is_empty(intersect(bytes, planted[i].bytes)))
            return false;
    return patch_spares_resting(interior_of(c));
}

static bool is_waiting(const struct candidate *c) {
    for (u32 i = 0; i < probes_waiting; i++)
        if (!is_empty(intersect(bytes_of(c), bytes_of(&waiting[i]))))
            return true;
    return false;
}

static struct probe *planted_at(u64 address) {
    for (u32 i = 0; i < planted_count; i++)
        if (planted[i].bytes.start == address)
            return &planted[i];
    return NULL;
}

// A stall alone is nothing against a probe: its quota may be too large, and that mends itself. It
// is of no help if it is passed too seldom to use up even the least quota.
static bool may_help(struct probe *p, u64 sightings) {
    if (p->trial_sample < samples - sightings) {
        p->trial_sample = samples;
        p->trial_count = p->counter->count;
    }
    u64 watched = samples - p->trial_sample;
    return watched < TRIAL_SAMPLES || p->trial_count - p->counter->count >= watched * LEAST_QUOTA;
}

void probes_consider(u64 address, u64 sightings) {
    const struct region *r = region_at(address);
    samples++;
    if (sightings >= MAX_WAITING || probes_waiting == MAX_WAITING ||
        planted_count + probes_waiting == MAX_PROBES || !patch_is_allowed(r))
        return;
    struct request request = {.kind = REQUEST_PROBE, .offset = region_offset(r, address)};
    struct reply reply;
    memcpy(request.digest, r->digest, sizeof request.digest);
    link_ask(&request, NO_FD, &reply, NULL);
    // A dearer choice slows its loop for good, so it comes only once the cheaper one has failed.
    for (u32 i = 0; i < min(reply.probes, MAX_PROBE_CHOICES); i++) {
        struct candidate c = {region_address(r, reply.probe[i].offset), reply.probe[i]};
        struct probe *present = planted_at(c.address);
        if (is_waiting(&c) || (present && may_help(present, sightings)))
            return;
        if (is_safe(r, &c)) {
            waiting[probes_waiting++] = c;
            return;
        }
    }
}

// No instruction here changes the flags, and none uses the guest's stack.
static void assemble(struct trampoline *t, const struct candidate *c, struct counter *p) {
    static const u8 jump_if_rcx_zero[] = {0xe3, 0}, decrement_rcx[] = {0x48, 0x8d, 0x49, 0xff};
    trampoline_emit_relative(t, STORE_RCX, (u64)&p->saved_rcx);
    trampoline_emit_relative(t, LOAD_RCX, (u64)&p->count);
    trampoline_emit(t, jump_if_rcx_zero, sizeof jump_if_rcx_zero);
    u32 after_branch = t->size;
    trampoline_emit(t, decrement_rcx, sizeof decrement_rcx);
    trampoline_emit_relative(t, STORE_RCX, (u64)&p->count);
    trampoline_emit_relative(t, LOAD_RCX, (u64)&p->saved_rcx);
    trampoline_relocate(t, &c->site, c->address);
    trampoline_emit_relative(t, JUMP, bytes_of(c).end);
    t->code[after_branch - 1] = t->size - after_branch;
    trampoline_emit_relative(t, LEA_RCX, (u64)p);
    trampoline_emit_gate(t, probe_gate);
}

static bool plant(const struct candidate *c) {
    const struct region *r = region_at(c->address);
    struct trampoline t;
    if (!patch_is_allowed(r) || !is_safe(r, c) || !trampoline_begin(&t, c->address))
        return false;
    struct counter *counter = (struct counter *)trampoline_data(&t);
    if (!counter)
        return false;
    assemble(&t, c, counter);
    if (!trampoline_finish(&t) || !patch_jump(r, c->address, &c->site, t.address))
        return false;
    planted[planted_count++] =
        (struct probe){.bytes = bytes_of(c), .counter = counter, .quota = LEAST_QUOTA};
    return true;
}

void probes_adopt(u64 address, const struct site *s) {
    if (planted_count + probes_waiting < MAX_PROBES)
        plant(&(struct candidate){address, *s});
}

void probes_plant(void) {
    for (u32 i = 0; i < probes_waiting; i++)
        if (plant(&waiting[i]))
            lessons_teach(region_at(waiting[i].address), &waiting[i].site);
    probes_waiting = 0;
}

void on_probe(struct thread *t) {
    struct counter *counter = (struct counter *)t->regs[RCX];
    struct probe *p = planted;
    while (p->counter != counter && p < planted + MAX_PROBES - 1)
        p++;
    u64 now = ticks(), elapsed = now - p->refilled;
    log_event(RECORD_PROBE, 0, register_digest(t), p->bytes.start);
    // A long time may only mean that the loop was not running, so the quota falls gently.
    if (elapsed < TARGET_TICKS / 2)
        p->quota = min(2 * p->quota, MOST_QUOTA);
    else if (elapsed > TARGET_TICKS)
        p->quota = max(p->quota / 2, LEAST_QUOTA);
    counter->count = p->quota;
    p->refilled = now;
    log_write((u64)&counter->count, sizeof counter->count);
    // The thread goes on from the guest's own address, which a signal handler can make sense of.
    t->regs[RCX] = counter->saved_rcx;
    t->regs[RIP] = p->bytes.start;
    log_registers(t, REGISTER(RCX) | REGISTER(RIP));
    resume(t, now);
}

#include "ring.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include "arena.h"
#include "lease.h"
#include "link.h"

#define MAX_QUIET_STEPS 100 // a second without a sign of life
#define MAX_STEPS 6000      // a minute, however busy it is
#define KEPT_FOR_FINAL 1024

struct tree *tree;
struct ring *ring;
int own_slot;
u64 *own_notices;

static struct ring detached;
static u64 no_notices;
static u8 *data;
static u64 head;  // after the reserved record
static u64 limit; // a record that ends before this needs no look at the supervisor's progress

static void use(struct ring *mapped, int slot) {
    ring = mapped ? mapped : &detached;
    own_slot = mapped ? slot : NO_SLOT;
    own_notices = mapped && tree ? &tree->slot[slot].notices : &no_notices;
    data = (u8 *)mapped + RING_HEADER_SIZE;
    head = limit = ring->head;
}

static bool take_ring(int tree_fd, int *slot) {
    if (*slot == NO_SLOT)
        slot_occupy(*slot = slot_claim(ROLE_GUEST));
    if (*slot != NO_SLOT)
        use(arena_map_shared(tree_fd, slot_offset(*slot), RING_STRIDE), *slot);
    return own_slot != NO_SLOT;
}

bool ring_attach(int tree_fd, int *slot) {
    tree = arena_map_shared(tree_fd, 0, RINGS_OFFSET);
    use(NULL, NO_SLOT);
    if (!tree || !take_ring(tree_fd, slot))
        return false;
    memset(tree->slot[own_slot].shares, 0, sizeof tree->slot[own_slot].shares);
    return true;
}

static bool replace_tree(int flags, int fd) {
    return !failed(sys(mmap, tree, RINGS_OFFSET, PROT_READ | PROT_WRITE, MAP_FIXED | flags, fd, 0));
}

void ring_detach(void) {
    u8 settings[offsetof(struct tree, origin)]; // by which cpuid is answered as before
    memcpy(settings, tree, sizeof settings);
    ring_switch(NO_SLOT);
    if (!replace_tree(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, NO_FD))
        return;
    memcpy(tree, settings, sizeof settings);
    tree->closed = true;
}

bool ring_reattach(int tree_fd, int slot) {
    return replace_tree(MAP_SHARED, tree_fd) && take_ring(tree_fd, &slot);
}

u32 own_log(void) { return own_slot == NO_SLOT ? UINT32_MAX : tree->slot[own_slot].log; }

void ring_switch(int slot) {
    if (own_slot != NO_SLOT)
        arena_unmap(ring);
    use(slot == NO_SLOT ? NULL : arena_map_alias(tree, slot_offset(slot), RING_STRIDE), slot);
    if (own_slot != slot)
        store(&tree->slot[slot].ringless, true);
}

void ring_doorbell(void) {
    store(&tree->idle, false);
    increment(&tree->doorbell);
    sys(futex, &tree->doorbell, FUTEX_WAKE, 1);
}

int slot_claim(enum slot_role role) {
    for (int i = 0; i < MAX_SLOTS && !load(&tree->closed); i++) {
        struct slot *s = &tree->slot[i];
        if (load(&s->state) != SLOT_FREE || !replace(&s->state, SLOT_FREE, SLOT_CLAIMED))
            continue;
        *s = (struct slot){.state = SLOT_CLAIMED, .role = role, .log = increment(&tree->logs)};
        increment(&tree->processes);
        for (u32 reach; (reach = load(&tree->reach)) <= (u32)i;)
            replace(&tree->reach, reach, i + 1);
        store(&s->state, SLOT_IN_USE);
        return i;
    }
    return NO_SLOT;
}

void slot_assign(int slot, u32 pid) {
    if (slot != NO_SLOT && !load(&tree->nested) && replace(&tree->slot[slot].pid, 0, pid))
        ring_doorbell();
}

void slot_occupy(int slot) {
    struct reply reply;
    if (slot != NO_SLOT && load(&tree->nested))
        link_ask(&(struct request){.kind = REQUEST_WATCH, .offset = slot}, NO_FD, &reply, NULL);
    else
        slot_assign(slot, sys(getpid));
}

void slot_abandon(int slot) {
    if (slot == NO_SLOT)
        return;
    store(&tree->slot[slot].state, SLOT_ABANDONED);
    ring_doorbell();
}

struct ring *slot_map_header(int slot) {
    return arena_map_alias(tree, slot_offset(slot), RING_HEADER_SIZE);
}

bool patience_lasts(struct patience *p) {
    u32 heartbeat = load(&tree->heartbeat);
    p->quiet_steps = heartbeat == p->heartbeat ? p->quiet_steps + 1 : 0;
    p->heartbeat = heartbeat;
    return p->quiet_steps <= MAX_QUIET_STEPS && ++p->steps <= MAX_STEPS && !load(&tree->closed);
}

static u64 room(void) { return RING_DATA_SIZE - (head - load(&ring->tail)); }

bool ring_has_room(void) { return own_slot != NO_SLOT && room() >= RING_DATA_SIZE / 2; }

static bool await_room(u64 size) {
    for (struct patience p = {0};;) {
        u32 drained = load(&ring->drained);
        if (room() >= size)
            return true;
        if (!patience_lasts(&p))
            return false;
        ring_doorbell();
        lease_renew();
        struct timespec step = duration(PATIENCE_STEP);
        sys(futex, &ring->drained, FUTEX_WAIT, drained, &step);
    }
}

// Makes `size` contiguous bytes free at head, and sets limit for the records after them.
__attribute__((noinline)) static bool make_room(u64 size, bool final) {
    u64 to_end = RING_DATA_SIZE - head % RING_DATA_SIZE;
    u64 skipped = size > to_end ? to_end : 0;
    if (own_slot == NO_SLOT)
        return false;
    if (final ? room() < skipped + size : !await_room(skipped + size + KEPT_FOR_FINAL))
        return false;
    if (skipped) {
        *(struct record *)&data[head % RING_DATA_SIZE] = (struct record){RECORD_SKIP, skipped};
        store(&ring->head, head += skipped);
    }
    // The supervisor comes by itself from time to time; a fast writer calls it early.
    if (room() <= RING_DATA_SIZE / 2)
        ring_doorbell();
    u64 usable = room() - min(room(), KEPT_FOR_FINAL);
    limit = min(head + usable, align_down(head, RING_DATA_SIZE / 8) + RING_DATA_SIZE / 8);
    return true;
}

FAST_PATH void *ring_reserve(enum record_type type, u32 size, bool final) {
    u64 padded = align_up(size, 8);
    head = ring->head; // drops a record that was reserved and not committed
    if (unlikely(head + padded > limit) && !make_room(padded, final))
        return NULL;
    struct record *r = (struct record *)&data[head % RING_DATA_SIZE];
    *r = (struct record){type, size};
    head += padded;
    // The supervisor's core has these lines, and a system call waits for stores to complete.
    __asm__("prefetchw 512(%0); prefetchw 576(%0)" : : "r"(r));
    return r;
}

FAST_PATH void ring_commit(void) {
    store(&ring->head, head);
    if (unlikely(load(&tree->idle)))
        ring_doorbell();
}

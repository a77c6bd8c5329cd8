#include "sharing.h"

#include <sys/mman.h>

#include "arena.h"
#include "content.h"
#include "guest.h"
#include "lease.h"
#include "ring.h"

#define ALWAYS_COMPARED (256 * KIB)
#define MAX_COMPARED (16 * MIB)

#define FOR_EACH_SHARED(r)                                                                         \
    FOR_EACH_REGION (r)                                                                            \
        if (r->flags & REGION_SHARED)

static bool ever_shared;
static u8 *copy; // of the regions with REGION_COPIED, one after another
static u64 copy_room;

static u64 hash_of(struct file_id file) {
    return (file.inode * 0x9e3779b97f4a7c15 + file.device) | 1UL << 63;
}

static bool lists(const struct slot *s, u64 hash) {
    for (int i = 0; i < MAX_SHARES && s->shares[i]; i++)
        if (s->shares[i] == hash || s->shares[i] == ANY_SHARE)
            return true;
    return false;
}

// Steps through the other processes that map what r does, from NULL to NULL.
static struct slot *next_partner(const struct region *r, struct slot *s) {
    for (s = s ? s + 1 : tree->slot; s < tree->slot + MAX_SLOTS; s++)
        if (load(&s->state) == SLOT_IN_USE && s - tree->slot != own_slot &&
            lists(s, hash_of(r->file)))
            return s;
    return NULL;
}

// Lists what this process shares, and tells those who have the same.
static void publish(void) {
    struct slot own = {0};
    int count = 0;
    FOR_EACH_SHARED (r) {
        if (lists(&own, hash_of(r->file)))
            continue;
        own.shares[count] = count < MAX_SHARES - 1 ? hash_of(r->file) : ANY_SHARE;
        count++;
    }
    if (own_slot != NO_SLOT)
        memcpy(tree->slot[own_slot].shares, own.shares, sizeof own.shares);
    FOR_EACH_SHARED (r) {
        for (struct slot *s = next_partner(r, NULL); s; s = next_partner(r, s))
            store(&s->joined, true);
    }
}

static bool is_compared(const struct region *r) {
    return (r->protection & PROT_READ) &&
           (size_of(r->range) <= ALWAYS_COMPARED || next_partner(r, NULL));
}

static u64 compared_size(void) {
    u64 size = 0;
    FOR_EACH_SHARED (r) {
        size += is_compared(r) ? size_of(r->range) : 0;
    }
    return size;
}

// Both of these go page by page, since a mapping may reach past the end of its file. The file may
// grow, so the copy is filled with something that new pages are not likely to match.
static void copy_region(const struct region *r, u8 *to) {
    u64 at = 0, size = size_of(r->range);
    while (at < size && guest_read(to + at, r->range.start + at, PAGE))
        at += PAGE;
    memset(to + at, 0xa5, size - at);
}

static void log_differences(const struct region *r, const u8 *old) {
    for (u64 page = r->range.start; page < r->range.end; page += PAGE, old += PAGE) {
        long first = fallible_common_prefix((void *)page, old, PAGE);
        if (first < 0)
            return;
        if (first == PAGE)
            continue;
        long end = PAGE;
        while (end > first && fallible_common_prefix((u8 *)page + end - 8, old + end - 8, 8) == 8)
            end -= 8;
        content_log(r, (struct range){page + first, page + end});
    }
}

void sharing_check_size(void) {
    if (lease_held && compared_size() > MAX_COMPARED)
        log_gap(GAP_LARGE_SHARING, 0);
}

static bool make_room_for_copy(u64 size) {
    if (size > MAX_COMPARED) {
        log_gap(GAP_LARGE_SHARING, 0);
    } else if (size > copy_room) {
        arena_unmap(copy);
        copy = arena_map(size);
        copy_room = copy ? size : 0;
        if (!copy)
            log_gap(GAP_NO_MEMORY, 0);
    }
    return logging;
}

void sharing_release(void) {
    if (likely(!lease_held))
        return;
    if (logging && make_room_for_copy(compared_size())) {
        u64 used = 0;
        FOR_EACH_SHARED (r) {
            if (!is_compared(r) || used + size_of(r->range) > copy_room)
                continue;
            r->flags |= REGION_COPIED;
            copy_region(r, copy + used);
            used += size_of(r->range);
        }
    }
    lease_give();
}

static void take_lease_if_needed(void) {
    if (lease_held || load(&tree->processes) < 2)
        return;
    FOR_EACH_SHARED (r) {
        return lease_take();
    }
}

void sharing_join(void) {
    FOR_EACH_SHARED (r) {
        ever_shared = true;
    }
    if (!ever_shared)
        return;
    take_lease_if_needed();
    publish();
}

void sharing_join_as_child(void) {
    lease_forget();
    sharing_join();
    sharing_check_size();
}

void sharing_acquire(void) {
    if (likely(!ever_shared))
        return;
    take_lease_if_needed();
    bool joined = own_slot != NO_SLOT && exchange(&tree->slot[own_slot].joined, false);
    const u8 *old = copy;
    FOR_EACH_SHARED (r) {
        if (r->flags & REGION_COPIED) {
            log_differences(r, old);
            old += size_of(r->range);
        } else if (joined && size_of(r->range) > MAX_COMPARED && next_partner(r, NULL)) {
            log_gap(GAP_LARGE_SHARING, 0);
        } else if (joined) {
            content_log(r, r->range);
        }
        r->flags &= ~REGION_COPIED;
    }
}

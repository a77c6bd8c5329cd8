#include "sharing.h"

#include <sys/mman.h>

#include "arena.h"
#include "content.h"
#include "guest.h"
#include "lease.h"
#include "memory.h"
#include "partners.h"
#include "ring.h"

#define ALWAYS_COMPARED (256 * KIB)
#define ALWAYS_AFFORDED MIB
#define FAIR_SHARE 8         // this much other time pays for each tick spent here
#define MAX_DEBT (1UL << 30) // in ticks: a third to half a second
#define MAX_COMPARED (16 * MIB)

#define FOR_EACH_SHARED(r)                                                                         \
    FOR_EACH_REGION (r)                                                                            \
        if (r->flags & REGION_SHARED)

static bool ever_shared;
static u8 *copy; // of the regions with REGION_COPIED, one after another
static u64 copy_room;

static bool is_compared(const struct region *r) {
    return (r->protection & PROT_READ) &&
           (size_of(r->range) <= ALWAYS_COMPARED || partners_write(r->file));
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

// Processes that share much and change over often would spend most of their time here. The function
// comes first, so that ends in a gap.
static void charge(u64 start, u64 size) {
    static u64 debt, last;
    if (size <= ALWAYS_AFFORDED)
        return;
    u64 now = ticks();
    debt = debt - min(debt, (start - last) / FAIR_SHARE) + (now - start);
    last = now;
    if (debt > MAX_DEBT) {
        debt = 0;
        log_gap(GAP_LARGE_SHARING, 0);
    }
}

void sharing_release(void) {
    if (likely(!lease_held))
        return;
    if (logging && make_room_for_copy(compared_size())) {
        u64 used = 0, start = ticks();
        FOR_EACH_SHARED (r) {
            if (!is_compared(r) || used + size_of(r->range) > copy_room)
                continue;
            r->flags |= REGION_COPIED;
            copy_region(r, copy + used);
            used += size_of(r->range);
        }
        charge(start, used);
    }
    lease_give();
}

// Returns false only if it is certain that no other process has had the lease in between.
static bool take_lease_if_needed(void) {
    if (lease_held || load(&tree->processes) < 2)
        return true;
    FOR_EACH_SHARED (r) {
        if ((r->flags & REGION_WRITER) || partners_write(r->file))
            return lease_take();
    }
    return true;
}

static void announce(const struct region *r) {
    ever_shared |= r->flags & REGION_SHARED;
    if (r->flags & REGION_WRITER)
        partners_notify(r->file);
    else if ((r->flags & REGION_WATCHED) && partners_write(r->file))
        notices_add(own_notices, r->file);
}

void sharing_join(const struct region *new) {
    if (new) {
        partners_publish();
        announce(new);
    }
    if (ever_shared)
        take_lease_if_needed();
}

void sharing_join_as_child(void) {
    lease_forget();
    partners_publish();
    // A small region is compared whoever its partners are.
    FOR_EACH_SHARED (r) {
        if (size_of(r->range) > ALWAYS_COMPARED)
            announce(r);
    }
    take_lease_if_needed();
    sharing_check_size();
}

void sharing_acquire(void) {
    if (likely(!ever_shared))
        return;
    bool others_ran = take_lease_if_needed();
    u64 start = ticks();
    const u8 *old = copy;
    FOR_EACH_SHARED (r) {
        if (r->flags & REGION_COPIED) {
            if (others_ran || size_of(r->range) <= ALWAYS_COMPARED)
                log_differences(r, old);
            old += size_of(r->range);
        }
        r->flags &= ~REGION_COPIED;
    }
    charge(start, old - copy);
}

void sharing_take_notices(void) {
    u64 notices = exchange(own_notices, 0);
    FOR_EACH_REGION (r) {
        if ((r->flags & REGION_WATCHED) && notices_concern(notices, r->file)) {
            r->flags = REGION_FILE | REGION_SHARED;
            ever_shared = true;
            memory_log_map(r, r->range, r->protection);
        }
    }
    take_lease_if_needed();
    FOR_EACH_SHARED (r) {
        if (!notices_concern(notices, r->file))
            continue;
        if (size_of(r->range) > MAX_COMPARED && partners_write(r->file))
            log_gap(GAP_LARGE_SHARING, 0);
        content_log(r, r->range);
    }
}

#include "sharing.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include "arena.h"
#include "guest.h"
#include "ring.h"

#define MAX_SHARED (16 * MIB)
#define LEASE_STEP (10 * MILLISECOND)
// The supervisor frees a dead process's lease. One that is not renewed for this many steps belongs
// to a process that is stopped, and is taken from it.
#define MAX_SILENT_STEPS 50

static bool ever_shared, holding;
static u32 own_lease;  // tree->leases when this process took it
static bool gave_way;  // it was wanted when this process last gave it up
static u8 *copy;       // of all readable shared regions, one after another
static u64 copy_room;
static bool copy_is_current;

static bool is_compared(const struct region *r) {
    return (r->flags & REGION_SHARED) && (r->protection & PROT_READ);
}

static u64 shared_size(void) {
    u64 size = 0;
    FOR_EACH_REGION(r) {
        size += r->flags & REGION_SHARED ? size_of(r->range) : 0;
    }
    return size;
}

static u32 own_log(void) { return own_slot == NO_SLOT ? UINT32_MAX : tree->slot[own_slot].log; }

static void take_lease(void) {
    struct timespec step = duration(LEASE_STEP);
    // Without this, the process that waited would lose the race every time.
    if (gave_way && load(&tree->leases) == own_lease) {
        struct timespec moment = duration(MILLISECOND);
        sys(futex, &tree->leases, FUTEX_WAIT, own_lease, &moment);
    }
    bool waited = false;
    for (u32 silent = 0; !replace(&tree->lease, 0, own_log()); waited = true) {
        u32 holder = load(&tree->lease), renewals = load(&tree->renewals);
        store(&tree->wanted, true);
        if (!holder || sys(futex, &tree->lease, FUTEX_WAIT, holder, &step) != -ETIMEDOUT)
            continue;
        silent = renewals == load(&tree->renewals) ? silent + 1 : 0;
        if (silent >= MAX_SILENT_STEPS)
            replace(&tree->lease, holder, 0);
    }
    own_lease = increment(&tree->leases);
    increment(&tree->renewals);
    if (waited)
        sys(futex, &tree->leases, FUTEX_WAKE, INT32_MAX);
    holding = true;
}

static void give_lease(void) {
    holding = false;
    if (!replace(&tree->lease, own_log(), 0))
        log_gap(GAP_LEASE_LOST, 0);
    gave_way = exchange(&tree->wanted, false);
    if (gave_way)
        sys(futex, &tree->lease, FUTEX_WAKE, INT32_MAX);
}

static void log_part(const struct region *r, struct range part, bool whole_pages) {
    struct range pages = pages_of(part.start, size_of(part));
    if (!(r->protection & PROT_WRITE))
        log_effect(RECORD_PROTECT, pages, 0, PROT_READ | PROT_WRITE);
    if (whole_pages)
        log_pages(pages);
    else
        log_write(part.start, size_of(part));
    if (!(r->protection & PROT_WRITE))
        log_effect(RECORD_PROTECT, pages, 0, r->protection);
}

// Anonymous pages that were never touched are zero, and reading them would allocate them.
static void log_resident(const struct region *r, struct range part) {
    u8 resident[512];
    for (u64 base = part.start; base < part.end; base += sizeof resident * PAGE) {
        u64 pages = min(sizeof resident, (part.end - base) / PAGE);
        bool known = sys(mincore, base, pages * PAGE, resident) == 0;
        for (u64 i = 0; i < pages; i++)
            if (!known || (resident[i] & 1))
                log_part(r, pages_of(base + i * PAGE, PAGE), true);
    }
}

// A hidden region is logged when it becomes readable.
void sharing_log_content(const struct region *r, struct range part) {
    if (!logging || !(r->protection & PROT_READ) || is_empty(part))
        return;
    if (r->flags & REGION_FILE)
        log_part(r, part, size_of(part) >= PAGE);
    else
        log_resident(r, part);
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
        log_part(r, (struct range){page + first, page + end}, false);
    }
}

void sharing_check_size(void) {
    if (holding && shared_size() > MAX_SHARED)
        log_gap(GAP_LARGE_SHARING, 0);
}

void sharing_release(void) {
    if (likely(!holding))
        return;
    u64 size = shared_size();
    if (logging && size > copy_room) {
        arena_unmap(copy);
        copy = arena_map(size);
        copy_room = copy ? size : 0;
        if (!copy)
            log_gap(GAP_NO_MEMORY, 0);
    }
    copy_is_current = logging;
    u8 *to = copy;
    FOR_EACH_REGION(r) {
        if (copy_is_current && is_compared(r)) {
            copy_region(r, to);
            to += size_of(r->range);
        }
    }
    give_lease();
}

void sharing_join(void) {
    ever_shared = true;
    if (!holding && load(&tree->processes) > 1 && shared_size() > 0)
        take_lease();
    sharing_check_size();
}

void sharing_join_as_child(void) {
    holding = gave_way = copy_is_current = false;
    if (ever_shared)
        sharing_join();
}

void sharing_acquire(void) {
    if (likely(!ever_shared))
        return;
    sharing_join();
    const u8 *old = copy;
    FOR_EACH_REGION(r) {
        if (copy_is_current && logging && is_compared(r)) {
            log_differences(r, old);
            old += size_of(r->range);
        }
    }
    copy_is_current = false;
}

void sharing_renew(void) {
    if (holding)
        increment(&tree->renewals);
}

bool sharing_is_active(void) { return holding; }

bool sharing_is_wanted(void) { return holding && load(&tree->wanted); }

static bool shows(const struct region *r, const struct stat *st) {
    return (r->flags & REGION_FILE) && r->file.device == st->st_dev && r->file.inode == st->st_ino;
}

bool sharing_maps_file(const struct stat *st) {
    FOR_EACH_REGION(r) {
        if (shows(r, st))
            return true;
    }
    return false;
}

void sharing_file_changed(int fd, struct range bytes) {
    struct stat st;
    if (failed(sys(fstat, fd, &st)))
        return;
    // What follows the end of the file in its last page reads as zeros.
    bytes.end = min(bytes.end, align_up(st.st_size, PAGE));
    FOR_EACH_REGION(r) {
        if (!shows(r, &st))
            continue;
        r->flags |= REGION_CHANGED;
        struct range part = intersect(bytes, (struct range){r->offset, r->offset + size_of(r->range)});
        if (!is_empty(part))
            sharing_log_content(r, (struct range){region_address(r, part.start), region_address(r, part.end)});
    }
}

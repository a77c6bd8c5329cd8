#include "unforked.h"

#include <linux/mman.h>

#include "regions.h"

#define MAX_RANGES 16384

static struct range ranges[MAX_RANGES]; // sorted, and no two of them touch
static u32 count;
static bool overflowed;

// Returns the index of the first range that ends at or after address.
static u32 first_reaching(u64 address) {
    u32 low = 0, high = count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (ranges[middle].end < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Takes out all that touches the range, and gives it and their union.
static struct range take_touching(struct range range, u32 *at) {
    u32 first = *at = first_reaching(range.start), end = first;
    struct range all = range;
    for (; end < count && ranges[end].start <= range.end; end++)
        all = (struct range){min(all.start, ranges[end].start), max(all.end, ranges[end].end)};
    if (end > first)
        memmove(&ranges[first], &ranges[end], (count - end) * sizeof *ranges);
    count -= end - first;
    return all;
}

static void insert(u32 at, struct range range) {
    overflowed |= count == MAX_RANGES;
    if (is_empty(range) || overflowed)
        return;
    memmove(&ranges[at + 1], &ranges[at], (count++ - at) * sizeof *ranges);
    ranges[at] = range;
}

void unforked_add(struct range range) {
    u32 at;
    struct range all = take_touching(range, &at);
    insert(at, all);
}

void unforked_remove(struct range range) {
    u32 at;
    struct range all = take_touching(range, &at);
    insert(at, (struct range){range.end, all.end});
    insert(at, (struct range){all.start, range.start});
}

bool unforked_contains(u64 address) {
    u32 at = first_reaching(address + 1);
    return at < count && contains(ranges[at], address);
}

void unforked_clear(void) { count = overflowed = 0; }

bool unforked_is_known(void) { return !overflowed; }

static void advise(int for_omitted, int for_wiped) {
    for (u32 i = 0; i < count; i++)
        sys(madvise, ranges[i].start, size_of(ranges[i]), for_omitted);
    FOR_EACH_REGION (r) {
        if (r->flags & REGION_WIPED_ON_FORK)
            sys(madvise, r->range.start, size_of(r->range), for_wiped);
    }
}

void unforked_suspend(void) { advise(MADV_DOFORK, MADV_KEEPONFORK); }

void unforked_restore(void) { advise(MADV_DONTFORK, MADV_WIPEONFORK); }

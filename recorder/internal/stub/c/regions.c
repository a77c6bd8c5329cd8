#include "regions.h"

#include "log.h"

#define MAX_REGIONS 65536 // the kernel's default limit on mappings

struct region regions[MAX_REGIONS]; // sorted
u32 region_count;

// Returns the first region that ends after address, or the end of the table.
static struct region *first_after(u64 address) {
    struct region *low = regions, *high = regions + region_count;
    while (low < high) {
        struct region *middle = low + (high - low) / 2;
        if (middle->range.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static u64 bytes_from(const struct region *r) { return (regions + region_count - r) * sizeof *r; }

struct region *region_at(u64 address) {
    struct region *r = first_after(address);
    return bytes_from(r) && r->range.start <= address ? r : NULL;
}

struct region *region_first_part(struct range range, struct range *part) {
    struct region *r = first_after(range.start);
    bool inside = bytes_from(r) && r->range.start <= range.start;
    *part = range;
    if (bytes_from(r))
        part->end = min(range.end, inside ? r->range.end : r->range.start);
    return inside ? r : NULL;
}

struct region *region_add(const struct region *new) {
    if (region_count == MAX_REGIONS) {
        log_gap(GAP_TOO_MANY_MAPPINGS, 0);
        return NULL;
    }
    struct region *r = first_after(new->range.start);
    memmove(r + 1, r, bytes_from(r));
    region_count++;
    *r = *new;
    return r;
}

static void split_at(u64 address) {
    struct region *r = region_at(address);
    if (!r || r->range.start == address)
        return;
    struct region upper = *r;
    upper.offset = region_offset(r, address);
    upper.range.start = r->range.end = address;
    region_add(&upper);
}

void regions_isolate(struct range range) {
    split_at(range.start);
    split_at(range.end);
}

void regions_remove(struct range range) {
    regions_isolate(range);
    struct region *first = first_after(range.start), *after = first_after(range.end);
    if (first == after)
        return;
    memmove(first, after, bytes_from(after));
    region_count -= after - first;
}

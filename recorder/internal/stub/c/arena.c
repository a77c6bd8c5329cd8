#include "arena.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "entry.h"

#define DISTANCE (64 * GIB) // below the stub, where the kernel's own placement seldom reaches
#define RESERVED_SIZE (128 * MIB)
#define MAX_MAPPINGS 65536 // the kernel's default limit for the whole process

static struct range reserved;
static struct range mappings[MAX_MAPPINGS]; // sorted
static u32 mapping_count;

// Returns the index of the first mapping that ends after address.
static u32 first_after(u64 address) {
    u32 low = 0, high = mapping_count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void *adopt(long start, u64 size) {
    if (failed(start))
        return NULL;
    if (mapping_count == MAX_MAPPINGS) {
        sys(munmap, start, size);
        return NULL;
    }
    u32 i = first_after(start);
    memmove(&mappings[i + 1], &mappings[i], (mapping_count++ - i) * sizeof *mappings);
    mappings[i] = pages_of(start, size);
    return (void *)start;
}

// Suggests the lowest free address after the reserved range. The kernel may choose another.
static u64 place(u64 size) {
    u64 address = reserved.end;
    for (u32 i = first_after(address); i < mapping_count && mappings[i].start < address + size; i++)
        address = mappings[i].end;
    return address;
}

static void *map_anonymous(u64 size, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return adopt(sys(mmap, place(size), size, protection, flags, -1, 0), size);
}

void arena_init(void) {
    struct range image = stub_image();
    adopt(image.start, size_of(image));
    reserved = pages_of(image.start - DISTANCE, RESERVED_SIZE);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    adopt(sys(mmap, reserved.start, RESERVED_SIZE, PROT_NONE, flags, -1, 0), RESERVED_SIZE);
    arena_respect_limit();
}

// A guest under a limit needs its address space more. The range is so remote that it stays free in
// any case, and a replay says so if it does not.
void arena_respect_limit(void) {
    struct rlimit limit;
    u32 i = first_after(reserved.start);
    if (sys(getrlimit, RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
        mappings[i].start == reserved.start)
        arena_unmap((void *)reserved.start);
}

struct range arena_reserved(void) {
    return reserved;
}

void *arena_map(u64 size) { return map_anonymous(size, PROT_READ | PROT_WRITE); }

void *arena_map_shared(int fd, u64 offset, u64 size) {
    return adopt(sys(mmap, place(size), size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset),
                 size);
}

void *arena_map_alias(void *mapping, u64 offset, u64 size) {
    void *target = map_anonymous(size, PROT_NONE);
    if (!target)
        return NULL;
    // Growing a shared mapping from a size of 0 makes a second one.
    long whole = sys(mremap, mapping, 0, offset + size, MREMAP_MAYMOVE);
    long moved = whole;
    if (!failed(whole)) {
        moved = sys(mremap, whole + offset, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
        sys(munmap, whole, failed(moved) ? offset + size : offset);
    }
    if (!failed(moved))
        return target;
    arena_unmap(target);
    return NULL;
}

void arena_unmap(void *memory) {
    if (!memory)
        return;
    u32 i = first_after((u64)memory);
    sys(munmap, memory, size_of(mappings[i]));
    memmove(&mappings[i], &mappings[i + 1], (--mapping_count - i) * sizeof *mappings);
}

struct range arena_first_foreign(struct range within) {
    u32 i = first_after(within.start);
    for (; i < mapping_count && mappings[i].start <= within.start; i++)
        within.start = mappings[i].end;
    if (i < mapping_count)
        within.end = min(within.end, mappings[i].start);
    return within;
}

// The guest's mappings that are more than private anonymous memory. For the holder of the turn.
#pragma once

#include <sys/stat.h>

#include "base.h"
#include "protocol.h"

enum region_flags {
    REGION_FILE = 1 << 0,
    REGION_SHARED = 1 << 1,       // others may write it; see sharing.h
    REGION_UNIDENTIFIED = 1 << 2, // the supervisor does not have its file
    REGION_CHANGED = 1 << 3,      // its file has been written since the supervisor read it
    REGION_TOUCHED = 1 << 4,      // it has been writable, so its code may not be the file's
    REGION_REWRITTEN = 1 << 5,    // the instructions that need it have been replaced
    REGION_WIPED_ON_FORK = 1 << 6,
    REGION_VIEW = 1 << 7,    // it is private, and shows stores through a shared region
    REGION_WRITER = 1 << 8,  // it is shared, and this process may come to write it
    REGION_WATCHED = 1 << 9, // it is a settled file, and is shared only once another writes that
    REGION_COPIED = 1 << 10, // it is shared, and was copied when the turn was given up
};

static inline struct file_id file_id_of(const struct stat *st) {
    return (struct file_id){st->st_dev, st->st_ino};
}

static inline bool same_file(struct file_id a, struct file_id b) {
    return a.device == b.device && a.inode == b.inode;
}

struct region {
    struct range range;
    u32 flags;
    int protection;
    struct file_id file; // made up for anonymous shared memory
    u64 offset;
    u64 file_size, greatest_file_size; // as last seen, and ever
    u32 plan, sites;
    u8 digest[DIGEST_SIZE];
};

extern struct region regions[];
extern u32 region_count;

#define FOR_EACH_REGION(r) for (struct region *r = regions; r < regions + region_count; r++)

// Pointers to regions last until one of these three is called.
struct region *region_add(const struct region *r);
void regions_remove(struct range range);
// Splits regions so that each is wholly inside the range or wholly outside.
void regions_isolate(struct range range);

struct region *region_at(u64 address);
// Finds the longest start of `range` that lies in one region, which it returns, or in none.
struct region *region_first_part(struct range range, struct range *part);

static inline u64 region_offset(const struct region *r, u64 address) {
    return address - r->range.start + r->offset;
}

static inline u64 region_address(const struct region *r, u64 offset) {
    return offset - r->offset + r->range.start;
}

// Returns where some bytes of r's file are mapped.
static inline struct range region_addresses(const struct region *r, struct range bytes) {
    return is_empty(bytes)
               ? (struct range){0}
               : (struct range){region_address(r, bytes.start), region_address(r, bytes.end)};
}

// The stub's own memory, which is no part of the guest and never enters a recording. It lies far
// from the guest's mappings, so that it takes no hole that the guest means to fill again.
#pragma once

#include "base.h"

// Sets aside the range in which a replayer may put itself.
void arena_init(void);
// Gives that range up, if the guest's address space is limited.
void arena_respect_limit(void);
struct range arena_reserved(void);

// These give NULL on failure, and are for the holder of the turn.
void *arena_map(u64 size);
void *arena_map_shared(int fd, u64 offset, u64 size);
// Maps another part of the file that `mapping` shows from offset 0, with no need of a descriptor.
void *arena_map_alias(void *mapping, u64 offset, u64 size);
void arena_unmap(void *memory);

// Returns the first stretch of `within` that is not the stub's. It is empty if there is none.
struct range arena_first_foreign(struct range within);

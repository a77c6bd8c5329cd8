// Changes to a guest's code, as the supervisor's plan for each file lays them out.
#pragma once

#include "regions.h"

#define JUMP_SIZE 5

// Disables cpuid, rdtsc and their like, if r is code in which that is still to do.
void patch_instructions(struct region *r);
// Gives the syscall instruction at this address its detour, if it can have one and has none.
bool patch_detour(u64 address);
// The same, once it has trapped often enough.
void patch_call_site(u64 address);

// Whether a thread had better not rest at address: it is in a trampoline, or a detour may overwrite
// it.
bool patch_is_sensitive(u64 address);
// A signal frame holds this address, so a thread may go on from there at any later time.
void patch_note_resting(u64 address);
// Whether no thread may rest in these bytes.
bool patch_spares_resting(struct range bytes);
// Whether any of these bytes belong to a site or its detour.
bool patch_overlaps_site(const struct region *r, struct range bytes);

bool patch_is_allowed(const struct region *r);
// Overwrites the instructions that the site covers, from `address`, with a jump to `target`.
bool patch_jump(const struct region *r, u64 address, const struct site *s, u64 target);

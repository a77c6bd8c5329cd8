// This process's place in the memory that it shares with the supervisor. A record is safe from the
// moment that it is committed, even if SIGKILL comes next. Only the holder of the turn writes.
#pragma once

#include "base.h"
#include "protocol.h"

#define NO_SLOT (-1)

extern struct tree *tree;
extern struct ring *ring; // of no slot, where the process is not recorded
extern int own_slot;
extern u64 *own_notices;

// The number of the process's log, which no other process of the recording has.
u32 own_log(void);

// Claims a slot first, if the process comes with NO_SLOT.
bool ring_attach(int tree_fd, int *slot);
// Puts private memory in the place of the tree, which then looks closed, and gives up the ring.
void ring_detach(void);
// Undoes that, with this or another tree. NO_SLOT claims one.
bool ring_reattach(int tree_fd, int slot);
// Moves the child of a fork to its own slot, which may be NO_SLOT.
void ring_switch(int slot);

static inline u64 slot_offset(int slot) { return RINGS_OFFSET + (u64)slot * RING_STRIDE; }

// Returns a slot for a new process, or NO_SLOT.
int slot_claim(enum slot_role role);
// The parent and the child both name the process, as either may be killed before it can.
void slot_assign(int slot, u32 pid);
void slot_occupy(int slot);
void slot_abandon(int slot);
struct ring *slot_map_header(int slot);

// Returns room for a record of `size` bytes with its header filled in. Gives NULL if the supervisor
// has stopped making room; a final record may use what the others leave.
void *ring_reserve(enum record_type type, u32 size, bool final);
void ring_commit(void);
// Whether the supervisor has caught up.
bool ring_has_room(void);
void ring_doorbell(void);

// A wait on the supervisor is a loop of steps, each of PATIENCE_STEP. Counting steps, and not time,
// keeps a stop of the whole job from looking like a stall.
#define PATIENCE_STEP (10 * MILLISECOND)
struct patience {
    u32 heartbeat, quiet_steps, steps;
};
// Takes a step, and returns whether the supervisor is still worth waiting for.
bool patience_lasts(struct patience *p);

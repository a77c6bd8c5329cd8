// Memory that a process shares with others.
//
// Processes that have such memory take turns, under the lease. Each copies the memory when it gives
// the lease up, and logs what differs when it has it again. So every log is complete in itself, and
// a process can be replayed without the others. A large region is copied only while another process
// may write it.
#pragma once

#include "regions.h"

// The turn calls these whenever it is given up and taken.
void sharing_release(void);
void sharing_acquire(void);
// The process has mapped something shared, or with NULL, is about to fork.
void sharing_join(const struct region *new);
// The same for the child of a fork.
void sharing_join_as_child(void);
// Logs the regions that other processes have begun to share, or have written by a system call.
void sharing_take_notices(void);
// Starts a gap if more is shared than can be compared at each turn.
void sharing_check_size(void);

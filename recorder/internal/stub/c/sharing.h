// Memory that changes without the guest's threads writing it: what it shares with other processes,
// and files that are written while they are mapped.
//
// Processes that have such memory take turns, as threads do, under a lease. Each copies the memory
// when it gives the lease up, and logs what differs when it has it again. So every log is complete
// in itself, and a process can be replayed without the others.
#pragma once

#include <sys/stat.h>

#include "regions.h"

// The turn calls these whenever it is given up and taken.
void sharing_release(void);
void sharing_acquire(void);
// Takes the lease if the process has come to need it.
void sharing_join(void);
// The same for the child of a fork, which does not hold its parent's lease.
void sharing_join_as_child(void);
// Shows those who wait that the holder is alive.
void sharing_renew(void);
bool sharing_is_active(void);
bool sharing_is_wanted(void);
// Starts a gap if more is shared than can be compared at each turn.
void sharing_check_size(void);

// Logs what a part of r holds now, whatever its protection.
void sharing_log_content(const struct region *r, struct range part);
bool sharing_maps_file(const struct stat *st);
// The guest has changed these bytes of a file that it has mapped.
void sharing_file_changed(int fd, struct range bytes);

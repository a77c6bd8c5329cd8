// The guest's mappings as the kernel lists them, and which of their pages hold data of their own.
// For the holder of the turn; the descriptors are open only during the walk.
#pragma once

#include "base.h"

struct mapping {
    struct range range;
    int protection;
    bool shared;
    u64 inode;
    const char *name; // valid until the next step
};

struct maps {
    int list, pagemap;
    u32 start, end;      // of what is unread in the buffer
    struct mapping rest; // of the kernel's mapping, after what was last returned
};

bool maps_open(struct maps *maps);
// Gives the next mapping, or part of one, that is not the stub's.
bool maps_next(struct maps *maps, struct mapping *m);
// Logs the pages that may differ from the mapping's source.
void maps_log_written(struct maps *maps, struct range range, bool shared);
bool maps_has_written(struct maps *maps, struct range range);
void maps_close(struct maps *maps);

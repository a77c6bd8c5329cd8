// Files that the guest writes and may read back. A replay keeps what is written, so such a read is
// logged as a reference.
//
// Anyone may change such a file meanwhile, so nothing is taken on trust. The stub has a digest of
// each block as a replay has it, and a block that reads otherwise is logged as bytes.
#pragma once

#include <sys/stat.h>

#include "call.h"

struct kept *kept_find(const struct stat *st);
// For a call that has written `size` bytes, returns where they are to be kept, or NULL.
struct kept *kept_for_write(const struct call *c, u64 size, u64 *offset);
void kept_log_write(struct kept *k, u64 offset, struct range buffer);
void kept_log_read(struct kept *k, int fd, u64 offset, struct range buffer);

// Lets a replay forget the files that the guest seems to be done with.
void kept_release_idle(void);
// Neither a keyframe nor the child of a fork has any of them.
void kept_release_all(void);

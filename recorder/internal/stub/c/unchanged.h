// Large files that the guest reads and nobody writes, such as those of its image. The supervisor
// stores each once, and reads refer to it.
#pragma once

#include <sys/stat.h>

#include "base.h"

// Returns the digest of the file from which `size` bytes have just been read, or NULL if they have
// to be logged. st was taken after the read.
const u8 *unchanged_digest(int fd, const struct stat *st, u64 size);
void unchanged_forget_all(void);

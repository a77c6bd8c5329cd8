// The calls that change a guest's address space. The loader uses them too.
#pragma once

#include "regions.h"

long memory_map(const u64 args[6]);
long memory_unmap(u64 address, u64 size);
long memory_protect(u64 address, u64 size, int protection);
long memory_remap(const u64 args[6]);
long memory_advise(u64 address, u64 size, int advice);
// shmat and shmdt.
long memory_attach(const u64 args[6]);
long memory_detach(u64 address);
long memory_break(u64 wanted);

// The first thread's stack grows by itself. It is logged at the greatest size that it may reach.
void memory_init_stack(u64 top);
void memory_grow_stack(void);
struct range memory_stack(void);

// Logs the mapping of a part of r, or of anonymous memory if r is NULL, without its content.
void memory_log_map(const struct region *r, struct range part, int protection);
// Gets the digest and plan of each file that was mapped while the supervisor was away, and rewrites
// its code. In a restored process every file may have another device and inode than it had.
void memory_identify_all(bool restored);
// Makes every private mapping of a file unidentified again.
void memory_forget_files(void);
// Logs how the memory of a fork's child differs from its parent's.
void memory_log_fork(void);

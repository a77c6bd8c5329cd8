// Clock reads, which are most of a server's events. They go through the kernel's vDSO.
#pragma once

#include "call.h"

void clock_init(u64 kernel_vdso);
// Performs and logs a whole clock_gettime, unless it fails.
bool clock_read_quickly(struct thread *t, u64 now);
// gettimeofday and time.
long clock_legacy_call(struct call *c);
long clock_read(int clock, struct timespec *time);

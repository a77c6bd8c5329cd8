// What a guest learns about itself: its own program and not the stub, and a machine with one CPU.
#pragma once

#include "call.h"

// Remembers the program that is open at fd, and takes the name that the kernel would give it.
void identity_init(int fd, const char *path_given);
const char *identity_program(void);
bool identity_is_exe_link(const char *path);

// Replaces a path to /proc/self/exe in the arguments that the kernel gets.
void identity_redirect(const struct call *c, u64 args[6]);
long identity_readlink_call(struct call *c);
// sched_getaffinity, sched_setaffinity and getcpu.
long identity_cpu_call(struct call *c);

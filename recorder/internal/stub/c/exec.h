// execve. The kernel executes a fresh stub with the program's arguments and environment, so that
// it resets the process as usual, and that stub loads the program.
#pragma once

#include "call.h"

long exec_call(struct call *c);
// Returns only if it fails.
long exec_program(struct thread *t, const char *path, u64 argv, u64 envp);

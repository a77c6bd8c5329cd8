// The stub's second use: as a file in a container, put before a command that is to be recorded.
#pragma once

#include "base.h"

// Asks the container's supervisor for its tree, and starts the command under a stub. If there is no
// answer in time, the command runs unrecorded.
noreturn void launcher_run(char **argv, char **envp);

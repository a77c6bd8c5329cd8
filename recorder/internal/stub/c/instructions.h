// The instructions whose results differ from run to run without a system call.
#pragma once

#include "thread.h"

// If the thread has stopped at the ud2 that replaces such an instruction, runs and logs that.
bool instruction_emulate(struct thread *t);

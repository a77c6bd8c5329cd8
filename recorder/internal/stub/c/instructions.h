// The instructions whose results differ from run to run without a system call.
//
// Each has the escape byte 0F, which is replaced by one that is no instruction. The rest still says
// what was there, so the guest may copy or move its code.
#pragma once

#include "thread.h"

void instruction_disable(u64 address, u32 length);
// If the thread has stopped at a disabled instruction, runs and logs that.
bool instruction_emulate(struct thread *t);
// The xsave components that a guest is told of.
u32 instruction_enabled_state(void);

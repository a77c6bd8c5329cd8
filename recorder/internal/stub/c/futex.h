// A guest's futexes. Those in private memory are kept by the stub, on top of the turn; only those
// that another process could share go to the kernel.
#pragma once

#include "call.h"

long futex_call(struct call *c);
void futex_wake_one(u64 address);

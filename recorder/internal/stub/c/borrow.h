// Descriptors that the stub opens for a moment, in the guest's table.
#pragma once

#include "base.h"

// Makes a call that returns a descriptor. If the guest has used up its limit, and that can be
// raised, the descriptor lies above it.
long borrow_descriptor(long number, u64 a, u64 b);

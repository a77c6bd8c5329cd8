// The memory that the guest keeps from its forks, as V8 does with its heap. A copier needs it too.
#pragma once

#include "base.h"

void unforked_add(struct range range);
void unforked_remove(struct range range);
bool unforked_contains(u64 address);
// The child of a fork has none of it.
void unforked_clear(void);
// False once there were too many ranges to remember.
bool unforked_is_known(void);

// A fork between these two gets all memory, also what would be wiped.
void unforked_suspend(void);
void unforked_restore(void);

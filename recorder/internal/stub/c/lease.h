// The lease is to processes that share memory what the turn is to threads. A process that needs it
// holds it whenever one of its threads has the turn.
#pragma once

#include "base.h"

extern bool lease_held;

// Returns whether another process has held it since this one did.
bool lease_take(void);
void lease_give(void);
// For the child of a fork, which does not hold its parent's.
void lease_forget(void);
// Shows those who wait that the holder is alive.
void lease_renew(void);
bool lease_is_wanted(void);

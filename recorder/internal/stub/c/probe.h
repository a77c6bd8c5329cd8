// Counting probes, which give a loop events of its own.
//
// A probe is a detour that counts down each time that it is passed, and makes an event at zero. The
// count is guest memory, so a replay arrives at the same pass. A probe is planned during a stall
// but planted at an event, where a replay can plant it too.
#pragma once

#include "base.h"
#include "protocol.h"

extern u32 probes_waiting;

// A thread has stalled at address, and has been seen `sightings` times before in this stall.
void probes_consider(u64 address, u64 sightings);
void probes_plant(void);
// Plants one that another process has needed, if that is safe.
void probes_adopt(u64 address, const struct site *s);
// Whether a waiting probe would overwrite the middle of its instructions at address.
bool probes_cover(u64 address);

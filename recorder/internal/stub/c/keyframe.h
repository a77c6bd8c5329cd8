// A keyframe is the whole state of a process, from which a replay can start. The supervisor asks
// for one to end a gap. It is written through the ring like any event, so it needs no child process
// and no copy of the guest's memory.
#pragma once

#include "thread.h"

void keyframe_take(struct thread *t);

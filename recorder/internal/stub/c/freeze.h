// Makes a server fit to be dumped by CRIU, and brings it or a restored copy of it back.
//
// A process that was launched for a snapshot freezes at its first accept, so it has started up and
// has seen no caller. It lets go of all that it shares with the supervisor, and stops itself. After
// SIGCONT the original goes on with its log, while a copy joins whichever recording is there.
#pragma once

#include "thread.h"

// Puts the stub's file in the place of its image, since CRIU cannot restore a program from a memfd.
void freeze_prepare_launch(int fds[2]);
bool freeze_is_due(const struct thread *t);
// It is called between two events, and returns once for the original and once for each copy.
void freeze(struct thread *t);

// What a call reads from the guest. Replay computes it again, so only digests are logged, and the
// first bytes for readers of the recording.
#pragma once

#include "call.h"

void send_note_inputs(const struct call *c);
// Logs what a call is about to print.
void send_announce(const struct call *c);
// Logs what was sent, and printed.
void send_finish(const struct call *c, long result);

// Takes the keyframes that the supervisor asks for.
#pragma once

#include "thread.h"

// Does what ring->keyframe says. It is called at the end of an event.
void keyframe_attend(struct thread *t);
// The process has begun to send an HTTP response.
void keyframe_note_response(void);
// For a thread that has read from a socket, and has logged nothing of it yet.
void keyframe_before_input(struct thread *t);

// Which files a process's output goes to, and what becomes of that when it starts a program.
//
// A watchdog starts a process for a call with the request in Http_* variables, and sends on what it
// prints. So a program that has Http_Method begins a call, which all its descendants are part of.
#pragma once

#include "thread.h"

// Takes up what the last program left in the ring. For a recording's first, its own output counts.
void streams_import(struct process *p);
void streams_export(const struct process *p, struct ring *to);
// In a restored process, the same descriptors lead to other files.
void streams_find_again(struct process *p);
// Begins a call, if the new program's environment says so.
void streams_notice_call(struct process *p, char **envp);

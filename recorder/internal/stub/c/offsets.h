// Offsets in struct thread, for entry.S. thread.h asserts them.
#pragma once

#define THREAD_RSP (4 * 8)
#define THREAD_RIP (16 * 8)
#define THREAD_RFLAGS (17 * 8)

#define TRAP_FLAG 0x100

// Results that no system call gives. The kernel uses these numbers in the same sense.
#define RESTART_IF_ALLOWED (-512) // interrupted: start again if the handler has SA_RESTART
#define RESTART_ALWAYS (-513)     // not started, since a handler has to run first

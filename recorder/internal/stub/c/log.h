// Events and effects, as the rest of the stub reports them. All of these are for the holder of the
// turn, and do nothing during a gap.
#pragma once

#include "protocol.h"
#include "thread.h"

extern bool logging;

// Stops logging until a keyframe or an exec. Threads, futexes and signals go on as before.
void log_gap(enum gap_reason reason, u64 detail);
// Set once the guest has a seccomp filter of its own, which may kill it for a call of the stub's.
// The gap then lasts, and the stub makes only the calls that it needs to keep the guest going.
extern bool confined;
// Starts a log, or starts it again: every thread has to give its whole state once more.
void log_restart(void);
// Makes t the thread of what follows.
void log_thread(struct thread *t);
void log_other_thread(u32 tid);

u32 register_digest(const struct thread *t);

void log_start(u32 pid, const char *program);
void log_event(enum record_type type, u32 number, u32 digest, u64 address);
void log_child(int slot);
void log_enter(const struct thread *t, u64 now);
void log_exit(long result, u64 now, u64 waited);
// Notes which core the caller is on, if that is news, so that a faulty one can be named.
void log_core(struct thread *t, u64 now);
void log_clock(const struct thread *t, u64 now, const struct timespec *time);

// These copy the guest's memory, as far as it can be read.
void log_write(u64 address, u64 size);
void log_image_read(struct range buffer, u64 changed);
void log_pages(struct range pages);
void log_saw(u64 label, u64 address, u64 size);

// Fills in the record's header and time, and adds `size` bytes of the guest's memory.
void log_socket(enum record_type type, struct record_socket r, u64 data, u32 size);
void log_effect(enum record_type type, struct range r, u64 offset, u64 value);
void log_effect_with(enum record_type type, struct range r, u64 offset, u64 value, const void *data,
                     u32 size);

#define REGISTER(r) (1UL << (r))
#define GENERAL_REGISTERS (REGISTER(RFLAGS + 1) - 1)
#define SEGMENT_BASES (REGISTER(FS_BASE) | REGISTER(GS_BASE))
// The segment bases and the vectors are taken from the processor, so t must be the caller.
void log_registers(const struct thread *t, u64 which);
void log_vectors(void);

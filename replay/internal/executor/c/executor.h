// The executor is the process in which a guest is replayed. It holds the guest's memory, runs all
// of its threads on one kernel thread, and does as the replayer's commands say. It knows nothing of
// the format or of any system call's meaning.
//
// It shares its address space with code that may be hostile, so it has no power worth taking.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdnoreturn.h>
#include <sys/syscall.h>

#include "protocol.h"

#pragma GCC visibility push(hidden)

#define PAGE 4096UL

// switch.S

long kernel(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, long number);
#define call(...) call_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define call_padded(name, a, b, c, d, e, f, ...)                                                   \
    kernel((uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e),              \
           (uint64_t)(f), SYS_##name)
static inline bool is_error(long result) { return result < 0 && result > -4096; }

// Returns 0 if the function does, or the value with which it is left by escape.
uint64_t attempt(void (*function)(const struct command *), const struct command *c);
noreturn void escape(uint64_t value);
// Goes on in the guest, with `registers`. Its arrival at a gate stores them again, and escapes.
void jump_to_guest(const struct command *c);
// The same, with a trap after each instruction.
void step_into_guest(const struct command *c);
extern const char call_arrival[], probe_arrival[];
void return_from_signal(void);

extern const char __ehdr_start[], _end[];

// channel.c

// The command's data follows it, and lasts until the next call.
const struct command *next_command(void);
// Takes the descriptor that came with the last commands.
int take_descriptor(void);
void report(enum report_kind kind, uint64_t value, const void *data, uint32_t length);
noreturn void fail(enum report_kind kind, uint64_t value, const struct command *c);

// threads.c

enum { RAX = 0, RCX = 1, R11 = 11, RIP = 16, RFLAGS, FS_BASE, GS_BASE };
extern uint64_t registers[REGISTERS]; // of the selected thread
extern uint64_t fault_address;
extern volatile uint64_t steps_left;

void threads_init(void);
void start_timer(void);
void select_thread(const struct command *c);
void set_registers(const struct command *c);
void set_vectors(const struct command *c);
void report_thread(const struct command *c);
void run_thread(const struct command *c);
void enter_thread(const struct command *c);

// sandbox.c

long confine(const struct command *c);

// bytes.c

void *memcpy(void *to, const void *from, size_t size);
uint32_t crc32c(const void *data, size_t size);

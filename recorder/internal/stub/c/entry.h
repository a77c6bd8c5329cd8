// The ways into the stub and out of it, and what else needs assembly.
#pragma once

#include <ucontext.h>

#include "thread.h"

// Patched sites jump to call_gate with the call's number in rax and the address after the syscall
// instruction in rcx. Counting probes jump to probe_gate with their state's address in rcx.
extern const char call_gate[], probe_gate[];
noreturn void on_call(struct thread *t, bool trapped);
noreturn void on_probe(struct thread *t);
noreturn void boot(u64 *stack);

// Ends an event: lets other threads have their turn, delivers signals, and goes on in the guest.
noreturn void resume(struct thread *t, u64 now);
// Only the last of those steps.
static FAST_PATH noreturn void enter_guest(struct thread *t) {
    __asm__ volatile("jmp load_guest" : : "D"(t) : "memory");
    __builtin_unreachable();
}

// The same, with SIGTRAP after each instruction.
noreturn void step_into_guest(struct thread *t);

noreturn void call_on_stack(void *top, void (*function)(struct thread *), struct thread *t);
// Makes a clone call whose child runs function(t) on t's stack.
long clone_onto(u64 flags, struct thread *t, u64 parent_word, u32 *child_word, u64 tls,
                void (*function)(struct thread *));
void signal_restorer(void);

// Makes a system call unless *flag is set, in which case it gives RESTART_ALWAYS. A signal handler
// that sets the flag finds the thread between these labels if it came too late for the test.
long guarded_call(volatile u32 *flag, long number, const u64 args[6]);
extern const char guarded_call_begin[], guarded_call_instruction[], guarded_call_return[];

// The functions between these labels touch memory that a guest named. A fault handler makes them
// return -1, by sending them to fallible_failure.
extern const char fallible_begin[], fallible_end[], fallible_failure[];
long fallible_copy(void *to, const void *from, u64 size);
long fallible_digest(const void *data, u64 size);
long fallible_string_length(const char *s, u64 limit);
long fallible_touch(void *writable);
// Counts the leading bytes that are the same, in steps of 8.
long fallible_common_prefix(const void *a, const void *b, u64 size);

extern const char vdso_image[], vdso_image_end[];
extern const char __ehdr_start[], _etext[], _end[];

static inline struct range stub_text(void) {
    return (struct range){(u64)__ehdr_start, (u64)_etext};
}
static inline struct range stub_image(void) {
    return (struct range){(u64)__ehdr_start, align_up((u64)_end, PAGE)};
}

// A tight loop inside another, which another thread waits for. Its runs are short at first.
#include "fixture.h"

static volatile int done;
extern const char inner_loop[], inner_loop_end[];

THREAD(want_turns) {
    while (!done)
        nap(1);
    return NULL;
}

// In assembly, so that the test knows where the inner loop is.
__attribute__((noinline, noclone)) static void compute(long runs, long length) {
    uint64_t state = 0;
    __asm__ volatile("1: mov %[length], %%rdx\n"
                     "   add $0x12345, %[state]\n"
                     "inner_loop:\n"
                     "   imul $0x1234567, %[state], %[state]\n"
                     "   dec %%rdx\n"
                     "   jnz inner_loop\n"
                     "inner_loop_end:\n"
                     "   dec %[runs]\n"
                     "   jnz 1b\n"
                     : [state] "+r"(state), [runs] "+r"(runs)
                     : [length] "r"(length)
                     : "rdx", "cc");
}

static void lengthen(long runs, long length) {
    printf("~ %p %p\n", inner_loop, inner_loop_end);
    pthread_t waiter = start(want_turns, NULL);
    compute(4000000, 100);
    compute(runs, length);
    done = 1;
    join(waiter);
}

SCENARIO(longer_runs) { lengthen(100000, 3000); }

SCENARIO(one_endless_run) { lengthen(1, 600000000); }

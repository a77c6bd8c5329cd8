// Usage: pauses MEGABYTES SECONDS. Fills memory with distinct bytes and prints "ready". Then it
// makes a system call every few tens of microseconds, and changes some pages as it goes. At the end
// it prints "END LENGTH" for each long step, in nanoseconds, with END counted from "ready".

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    WORK_PER_STEP = 20000,
    STEPS_PER_CHANGE = 32,
    LONG_STEP = 100000, // nanoseconds
    MOST_PAUSES = 1 << 20,
};

struct pause {
    long long end, length;
};

static struct pause pauses[MOST_PAUSES];

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

int main(int argc, char **argv) {
    size_t words = argc == 3 ? atol(argv[1]) * 1000000 / sizeof(uint64_t) : 0;
    volatile uint64_t *heap = words ? malloc(words * sizeof *heap) : NULL;
    if (!heap) {
        fputs("usage: pauses MEGABYTES SECONDS\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < words; i++) {
        heap[i] = next_random();
    }

    puts("ready");
    long long start = now(), duration = atol(argv[2]) * 1000000000LL, last = 0;
    fflush(stdout);
    int count = 0;
    for (long step = 0; last < duration && count < MOST_PAUSES; step++) {
        for (int i = 0; i < WORK_PER_STEP; i++) {
            next_random();
        }
        if (step % STEPS_PER_CHANGE == 0) {
            heap[next_random() % words]++;
        }
        getppid();
        long long end = now() - start;
        if (end - last > LONG_STEP) {
            pauses[count].end = end;
            pauses[count++].length = end - last;
        }
        last = end;
    }
    for (int i = 0; i < count; i++) {
        printf("%lld %lld\n", pauses[i].end, pauses[i].length);
    }
    return 0;
}

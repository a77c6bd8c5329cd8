// Everything that a program can learn and could not have computed.
#include "fixture.h"

#include <cpuid.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <x86intrin.h>

SCENARIO(clocks) {
    clockid_t clocks[] = {
        CLOCK_REALTIME,          CLOCK_MONOTONIC,        CLOCK_MONOTONIC_RAW,
        CLOCK_BOOTTIME,          CLOCK_REALTIME_COARSE,  CLOCK_TAI,
        CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC_COARSE, CLOCK_PROCESS_CPUTIME_ID};
    struct timespec now, last = {0};
    for (int i = 0; i < COUNT(clocks); i++) {
        CHECK(!clock_gettime(clocks[i], &now));
        printf("~%ld.%09ld\n", now.tv_sec, now.tv_nsec);
        CHECK(!clock_getres(clocks[i], &now));
        printf("resolution %ld\n", now.tv_nsec);
    }
    for (int i = 0; i < 20000; i++, last = now) {
        CHECK(!clock_gettime(CLOCK_MONOTONIC, &now));
        CHECK(now.tv_sec > last.tv_sec || now.tv_nsec >= last.tv_nsec);
    }
    SHOW(clock_gettime(4321, &now));
    struct timeval day;
    struct rusage usage;
    CHECK(!gettimeofday(&day, NULL) && !getrusage(RUSAGE_SELF, &usage));
    printf("~%ld %ld %ld %ld %d\n", day.tv_usec, time(NULL), times(&(struct tms){0}),
           usage.ru_minflt, sched_getcpu());
}

// Saves registers as the loader does, once they are as unused as they can be.
SCENARIO(unused_registers) {
    static _Alignas(64) const uint32_t initial[1024] = {[6] = 0x1f80};
    static _Alignas(64) uint8_t stack[4096];
    __asm__ volatile("xrstor %0; xchg %1, %%rsp; xsave 64(%%rsp); call 1f; 1: mov %1, %%rsp"
                     :
                     : "m"(initial), "b"(stack + 64), "a"(6), "d"(0)
                     : "cc", "memory");
    printf("~in use %d\n", stack[128 + 512]);
    exit(0); // rbx is lost
}

SCENARIO(randomness) {
    char bytes[70000];
    int fd = open("/dev/urandom", O_RDONLY);
    CHECK(read(fd, bytes, sizeof bytes) == sizeof bytes);
    printf("~%lx\n~%lx\n", checksum(bytes, sizeof bytes), random_word());
}

SCENARIO(at_random) { printf("~%lx\n", checksum((void *)getauxval(AT_RANDOM), 16)); }

SCENARIO(time_stamps) {
    unsigned cpu;
    uint64_t first = __rdtsc();
    nap(1);
    uint64_t second = __rdtscp(&cpu);
    CHECK(second > first);
    printf("~%lu\n~%lu %u\n", first, second, cpu);
}

// Does not ask cpuid first.
SCENARIO(rdrand) {
    for (int i = 0; i < 16; i++) {
        uint64_t value;
        __asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(value) : : "cc");
        if (value & 1)
            getppid();
        printf("~%lx\n", value);
    }
}

SCENARIO(cpuid) {
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d);
    printf("vendor %x %x %x\n", b, d, c);
    __cpuid(1, a, b, c, d);
    printf("sse4.2 %d\n~rdrand %d\n~apic %u\n", !!(c & bit_SSE4_2), !!(c & bit_RDRND), b >> 24);
    __cpuid_count(7, 0, a, b, c, d);
    printf("~rdseed %d\n~avx512 %d\n", !!(b & bit_RDSEED),
           !!(b & (bit_AVX512F | bit_AVX512BW | bit_AVX512VL)));
}

SCENARIO(addresses) {
    int local;
    printf("~stack %p\n~heap %p\n~break %p\n", (void *)&local, malloc(1), sbrk(0));
    printf("~mapping %p\n~program %p\n", map(PAGE, READ_WRITE, MAP_PRIVATE, -1), (void *)scenarios);
    printf("~library %p\n~vdso %lx\n", (void *)stdout, getauxval(AT_SYSINFO_EHDR));
}

// Writes 16 MiB that cannot be compressed, and that follow from 8 bytes of input.
SCENARIO(large_output) {
    static uint64_t block[1 << 15];
    uint64_t state = random_word() | 1;
    for (int round = 0; round < 64; round++) {
        for (int i = 0; i < COUNT(block); i++) {
            state ^= state << 13, state ^= state >> 7, state ^= state << 17;
            block[i] = state;
        }
        CHECK(fwrite(block, sizeof block, 1, stdout) == 1);
    }
}

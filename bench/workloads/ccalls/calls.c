// Times loops of one call. Each input line "CALL COUNT" is answered with the nanoseconds that
// COUNT calls took, so one warm process serves all the rounds of a benchmark.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int null_device;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void call_getppid(void) { getppid(); }

static void call_write(void) {
    if (write(null_device, "x", 1) != 1) {
        perror("write");
        exit(1);
    }
}

static void call_clock_gettime(void) { now(); }

static const struct call {
    const char *name;
    void (*make)(void);
} calls[] = {
    {"getppid", call_getppid},
    {"write", call_write},
    {"clock_gettime", call_clock_gettime},
};

static const struct call *find_call(const char *name) {
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++) {
        if (strcmp(calls[i].name, name) == 0) {
            return &calls[i];
        }
    }
    fprintf(stderr, "unknown call %s\n", name);
    exit(1);
}

int main(void) {
    null_device = open("/dev/null", O_WRONLY);
    char name[32];
    long count;
    while (scanf("%31s %ld", name, &count) == 2) {
        const struct call *call = find_call(name);
        long long start = now();
        for (long i = 0; i < count; i++) {
            call->make();
        }
        printf("%lld\n", now() - start);
        fflush(stdout);
    }
    return 0;
}

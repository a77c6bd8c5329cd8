// A fixture is a set of scenarios, and its first argument names the one to run. A scenario prints
// what it sees. A line that may differ from run to run starts with a tilde.
#pragma once

#define _GNU_SOURCE 1
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno);      \
            _exit(99);                                                                             \
        }                                                                                          \
    } while (0)

// Prints a call, and its result or its negated errno.
#define SHOW(call) printf("%s = %ld\n", #call, outcome(call))

#define SCENARIO(name)                                                                             \
    static void scenario_##name(void);                                                             \
    __attribute__((constructor)) static void register_##name(void) {                               \
        scenarios[scenario_count++] = (struct scenario){#name, scenario_##name};                   \
    }                                                                                              \
    static void scenario_##name(void)

static struct scenario {
    const char *name;
    void (*run)(void);
} scenarios[64];
static int scenario_count;
static char **arguments;

static inline long outcome(long result) { return result == -1 ? -errno : result; }

static inline uint64_t checksum(const void *data, size_t size) {
    uint64_t sum = 14695981039346656037u;
    for (size_t i = 0; i < size; i++)
        sum = (sum ^ ((const unsigned char *)data)[i]) * 1099511628211u;
    return sum;
}

static inline uint64_t random_word(void) {
    uint64_t word;
    CHECK(syscall(SYS_getrandom, &word, sizeof word, 0) == sizeof word);
    return word;
}

static inline void nap(long milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left))
        CHECK(errno == EINTR);
}

// Sends SIGALRM after the first time, and then at each interval. Both are in microseconds.
static inline void set_alarm(long first, long interval) {
    CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){{0, interval}, {0, first}}, NULL));
}

typedef void handler(int, siginfo_t *, void *);
#define HANDLER(name)                                                                              \
    static void name(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),  \
                     void *context __attribute__((unused)))

static inline void handle(int number, handler *with, int flags) {
    struct sigaction action = {.sa_sigaction = with, .sa_flags = SA_SIGINFO | flags};
    CHECK(!sigaction(number, &action, NULL));
}

// Blocks or unblocks one signal, and returns the set that holds it.
static inline sigset_t mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(!pthread_sigmask(how, &set, NULL));
    return set;
}

#define THREAD(name) static void *name(void *argument __attribute__((unused)))

static inline pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, body, argument));
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

// Waits for a child, and returns its status as a shell would.
static inline int reap(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static inline void *map(size_t size, int protection, int flags, int fd) {
    void *memory = mmap(NULL, size, protection, fd < 0 ? flags | MAP_ANONYMOUS : flags, fd, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

int main(int count, char **words) {
    arguments = words;
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    for (int i = 0; count > 1 && i < scenario_count; i++) {
        if (!strcmp(scenarios[i].name, words[1])) {
            scenarios[i].run();
            fprintf(stderr, "%s is done\n", words[1]);
            return 0;
        }
    }
    fprintf(stderr, "no such scenario\n");
    return 98;
}

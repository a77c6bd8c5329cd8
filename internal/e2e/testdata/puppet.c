// Does what each line of stdin says, and answers with one line. It makes events while it waits, so
// a keyframe can be taken at any time.
#include "fixture.h"

#include <sys/ioctl.h>

static volatile int child_signals;
static uint64_t history; // every answer depends on what came before
static uint64_t *ballast;
static size_t ballast_words;

HANDLER(count_child_signal) { child_signals++; }

THREAD(tick) {
    for (;;)
        nap(3);
    return NULL;
}

// Reads many times what the recorder's ring holds.
static void flood(void) {
    static char block[1 << 16];
    int fd = open("/dev/urandom", O_RDONLY);
    for (int i = 0; i < 256; i++) {
        CHECK(read(fd, block, sizeof block) == sizeof block);
        history ^= checksum(block, 64);
    }
    close(fd);
}

static void grow(void) {
    ballast_words = (200 << 20) / sizeof *ballast;
    ballast = map(ballast_words * sizeof *ballast, READ_WRITE, MAP_PRIVATE, -1);
    for (size_t i = 0; i < ballast_words; i += PAGE / sizeof *ballast)
        ballast[i] = history + i;
}

// A plain fork would lack each of these, or go on seeing changes to it.
static uint64_t *elusive[4];

static void add_elusive_memory(void) {
    enum { SIZE = 64 * PAGE };
    for (int i = 0; i < COUNT(elusive); i++)
        elusive[i] = map(SIZE, READ_WRITE, i ? MAP_PRIVATE : MAP_SHARED, -1);
    CHECK(!madvise(elusive[1], SIZE, MADV_DONTFORK) && !madvise(elusive[2], SIZE, MADV_WIPEONFORK));
    CHECK(!madvise(elusive[3], SIZE, MADV_DONTFORK) && !munmap(elusive[3] + PAGE, PAGE));
    CHECK((elusive[3] = mremap(elusive[3], PAGE, 2 * SIZE, MREMAP_MAYMOVE)) != MAP_FAILED);
}

static void stir_elusive_memory(void) {
    for (int i = 0; i < COUNT(elusive) && elusive[i]; i++)
        history += *elusive[i] = *elusive[i] * 5 + 1;
}

static void check_fork(void) {
    pid_t child = fork();
    if (!child)
        _exit(*elusive[2] != 0 || !msync(elusive[1], PAGE, 0) || !msync(elusive[3], PAGE, 0));
    CHECK(reap(child) == 0);
}

static long status_field(const char *name) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, name, strlen(name)))
            value = atol(line + strlen(name));
    fclose(status);
    return value;
}

static void report(void) {
    int has_child = waitpid(-1, NULL, WNOHANG | __WALL) != -1;
    printf("%d %d %ld %ld ", child_signals, has_child, status_field("Threads:"),
           status_field("VmHWM:"));
}

// FS_IOC_RESVSP is a forerunner of fallocate that every kernel still takes.
static void unknown_ioctl(void) {
    int64_t reservation[6] = {[2] = PAGE};
    CHECK(!ioctl(memfd_create("file", 0), _IOW('X', 40, reservation), reservation));
}

static void unrecordable_call(void) {
    int ends[2];
    uint64_t copy = 0;
    CHECK(!pipe(ends) && write(ends[1], &history, sizeof history) == sizeof history);
    CHECK(vmsplice(ends[0], &(struct iovec){&copy, sizeof copy}, 1, 0) == sizeof copy);
    CHECK(copy == history);
}

// The first child is the namespace's init, and without that there can be no other.
static void leave_namespace(void) { CHECK(!unshare(CLONE_NEWPID)); }

static void spawn(void) {
    pid_t child = fork();
    if (!child)
        _exit(0);
    CHECK(reap(child) == 0);
}

static void add_thread(void) { start(tick, NULL); }

static const struct {
    const char *word;
    void (*run)(void);
} orders[] = {
    {"check-fork", check_fork},
    {"elusive", add_elusive_memory},
    {"flood", flood},
    {"grow", grow},
    {"report", report},
    {"spawn", spawn},
    {"thread", add_thread},
    {"unshare", leave_namespace},
    {"unknown-ioctl", unknown_ioctl},
    {"unrecordable-call", unrecordable_call},
};

// The answer ends with the word and a number. A word that is not an order is only answered.
SCENARIO(obey) {
    handle(SIGCHLD, count_child_signal, SA_RESTART);
    puts("ready");
    for (;;) {
        while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 2) < 1)
            stir_elusive_memory();
        char word[64] = {0};
        if (read(0, word, sizeof word - 1) <= 0)
            return;
        word[strcspn(word, "\n")] = 0;
        for (int i = 0; i < COUNT(orders); i++)
            if (!strcmp(word, orders[i].word))
                orders[i].run();
        for (size_t i = 0; i < ballast_words; i += PAGE / sizeof *ballast)
            history = history * 3 + ballast[i];
        printf("%s %lx\n", word, history ^= random_word());
    }
}

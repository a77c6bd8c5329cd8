// What a process sees of itself, and what it gets for bad arguments.
#include "fixture.h"

#include <dirent.h>
#include <elf.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>

extern char **environ;
extern char _start[];

static char content[1 << 18];

static long slurp(const char *path) {
    int fd = open(path, O_RDONLY);
    long size = 0;
    for (long n; (n = read(fd, content + size, sizeof content - 1 - size)); size += n)
        CHECK(n > 0);
    content[size] = 0;
    close(fd);
    return size;
}

static void check_strings(const char *path, char **strings) {
    long size = slurp(path), at = 0;
    for (; *strings; at += strlen(*strings++) + 1)
        CHECK(at < size && !strcmp(content + at, *strings));
    CHECK(at == size);
}

SCENARIO(exe) {
    char link[PATH_MAX] = {0}, by_pid[64];
    CHECK(readlink("/proc/self/exe", link, sizeof link) > 0 && !strcmp(link, arguments[0]));
    sprintf(by_pid, "/proc/%d/exe", getpid());
    CHECK(!strcmp(realpath(by_pid, link), arguments[0]));
    struct stat named, linked, opened;
    CHECK(!stat(arguments[0], &named) && !stat("/proc/self/exe", &linked));
    CHECK(!fstat(open("/proc/self/exe", O_RDONLY), &opened));
    CHECK(named.st_ino == linked.st_ino && named.st_ino == opened.st_ino);
}

SCENARIO(cmdline) { check_strings("/proc/self/cmdline", arguments); }

SCENARIO(environ) {
    check_strings("/proc/self/environ", environ);
    for (char **variable = environ; *variable; variable++)
        printf("%.*s\n", (int)strcspn(*variable, "="), *variable);
}

SCENARIO(comm) {
    slurp("/proc/self/comm");
    fputs(content, stdout);
    CHECK(!prctl(PR_SET_NAME, "renamed"));
    slurp("/proc/self/comm");
    fputs(content, stdout);
}

SCENARIO(auxv) {
    CHECK(getauxval(AT_ENTRY) == (uintptr_t)_start);
    CHECK(!strcmp((char *)getauxval(AT_EXECFN), arguments[0]));
    printf("%lu %lu %s\n", getauxval(AT_PAGESZ), getauxval(AT_PHNUM),
           (char *)getauxval(AT_PLATFORM));
    char **end = environ;
    while (*end++)
        continue;
    long size = slurp("/proc/self/auxv");
    CHECK(size > 0 && !memcmp(content, end, size));
}

static void list_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder));)
        printf("%s ", entry->d_name);
    puts("");
    closedir(folder);
}

SCENARIO(descriptors) {
    list_descriptors();
    for (int i = 0; i < 3; i++)
        SHOW(open("/dev/null", O_RDONLY));
    struct rlimit limit;
    CHECK(!getrlimit(RLIMIT_NOFILE, &limit));
    for (rlim_t fd = 6; fd < limit.rlim_cur && fd < 1100; fd++)
        CHECK(fcntl(fd, F_GETFD) == -1 && dup(3) == (int)fd);
}

// After each step the recorder must still be able to store a file that it has not seen.
static void map_new_file(void) {
    uint64_t word = random_word();
    int fd = open(".", O_TMPFILE | O_RDWR, 0600);
    CHECK(write(fd, &word, sizeof word) == sizeof word);
    CHECK(*(uint64_t *)map(PAGE, PROT_READ, MAP_PRIVATE, fd) == word && !close(fd));
}

SCENARIO(close_all) {
    for (int fd = 3; fd < 2048; fd++)
        CHECK(close(fd) == -1);
    map_new_file();
    SHOW(syscall(SYS_close_range, 3, ~0u, 0));
    map_new_file();
    list_descriptors();
}

static void map_at_limit(rlim_t hard_limit) {
    int fd = open(arguments[0], O_RDONLY);
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, hard_limit}));
    while (dup(fd) >= 0)
        continue;
    printf("%.3s\n", (char *)map(PAGE, PROT_READ, MAP_PRIVATE, fd) + 1);
}

SCENARIO(no_descriptor_left) { map_at_limit(64); }

SCENARIO(no_descriptor_left_at_hard_limit) { map_at_limit(16); }

THREAD(make_calls) {
    for (int i = 0; i < 100; i++)
        CHECK(getppid() > 0 && time(NULL) > 0 && __builtin_ia32_rdtsc() > 0);
    return NULL;
}

SCENARIO(no_writable_code) {
    join(start(make_calls, NULL));
    slurp("/proc/self/maps");
    CHECK(strstr(content, " r-xp ") && !strstr(content, " rwx") && !strstr(content, " -wx"));
}

SCENARIO(bad_pointers) {
    char *good = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, -1), *bad = good + PAGE;
    char *constant = map(PAGE, PROT_READ, MAP_PRIVATE, -1);
    int ends[2], zero = open("/dev/zero", O_RDONLY);
    CHECK(!mprotect(bad, PAGE, PROT_NONE) && !pipe(ends) && write(ends[1], "abc", 3) == 3);
    SHOW(syscall(SYS_read, zero, bad, 8));
    SHOW(syscall(SYS_read, zero, constant, 8));
    SHOW(syscall(SYS_read, zero, bad - 64, 128));
    SHOW(syscall(SYS_read, ends[0], bad, 3));
    CHECK(!fcntl(ends[0], F_SETFL, O_NONBLOCK));
    SHOW(syscall(SYS_read, ends[0], good, 3));
    SHOW(syscall(SYS_write, ends[1], bad, 8));
    SHOW(syscall(SYS_write, 1, bad, 8));
    SHOW(syscall(SYS_readv, zero, bad, 2));
    SHOW(syscall(SYS_writev, ends[1], &(struct iovec){bad, 4}, 1));
    SHOW(syscall(SYS_open, bad, O_RDONLY));
    SHOW(syscall(SYS_fstat, zero, bad));
    SHOW(syscall(SYS_pipe, bad));
    SHOW(syscall(SYS_poll, bad, 1, 1));
    SHOW(syscall(SYS_ppoll, NULL, 0, NULL, bad, 8));
    SHOW(syscall(SYS_nanosleep, bad, NULL));
    SHOW(syscall(SYS_clock_gettime, CLOCK_REALTIME, bad));
    SHOW(syscall(SYS_gettimeofday, bad, NULL));
    SHOW(syscall(SYS_getrandom, bad, 8, 0));
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8));
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, NULL, constant, 8));
    SHOW(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8));
    SHOW(syscall(SYS_rt_sigsuspend, bad, 8));
    SHOW(syscall(SYS_sigaltstack, bad, NULL));
    SHOW(syscall(SYS_futex, bad, 0, 0, NULL));
    SHOW(syscall(SYS_sched_getaffinity, 0, 128, bad));
    SHOW(syscall(SYS_readlink, "/proc/self/exe", bad, 64));
    SHOW(syscall(SYS_execve, bad, NULL, NULL));
    SHOW(syscall(SYS_execve, arguments[0], bad, NULL));
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    SHOW(syscall(SYS_sendmsg, ends[0], bad, 0));
    SHOW(syscall(SYS_recvmsg, ends[0], bad, 0));
    SHOW(syscall(SYS_getsockname, ends[0], good, bad));
}

THREAD(sleep_for_ever) {
    pause();
    return NULL;
}

// With a second thread, a call that may block takes another path through the recorder.
SCENARIO(bad_pointers_with_thread) {
    start(sleep_for_ever, NULL);
    scenario_bad_pointers();
}

SCENARIO(advice) {
    enum { SIZE = 4 << 20, GUARD_INSTALL = 102, GUARD_REMOVE = 103 };
    int advice[] = {MADV_DONTNEED, MADV_HUGEPAGE, 20, 21, 22, 23, 24, 25, GUARD_INSTALL, 77, -1};
    for (int i = 0; i < COUNT(advice); i++) {
        char *memory = memset(map(SIZE, READ_WRITE, MAP_PRIVATE, -1), i + 1, SIZE);
        long result = outcome(madvise(memory + PAGE, SIZE / 2, advice[i]));
        madvise(memory + PAGE, SIZE / 2, GUARD_REMOVE);
        // Whether the kernel takes the advice varies. What it then does to the memory does not.
        int discards = advice[i] == MADV_DONTNEED || advice[i] == 24 || advice[i] == GUARD_INSTALL;
        CHECK(memory[0] == i + 1 && memory[PAGE] == (discards && !result ? 0 : i + 1));
        printf("~%d: %ld %lx\n", advice[i], result, checksum(memory, SIZE));
        munmap(memory, SIZE);
    }
    SHOW(madvise(map(PAGE, READ_WRITE, MAP_PRIVATE, -1), PAGE, 77));
}

SCENARIO(unknown_calls) {
    SHOW(syscall(1234));
    SHOW(syscall(SYS_ioctl, 1, 0x7e57, 0));
    SHOW(syscall(SYS_fcntl, 1, 0x7e57, 0));
    SHOW(syscall(SYS_prctl, 0x7e57, 0, 0, 0, 0));
}

SCENARIO(other_names_for_stdout) {
    const char *paths[] = {"/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/stderr", "link"};
    CHECK(!symlink("/dev/stdout", "link"));
    for (int i = 0; i < COUNT(paths); i++) {
        int fd = open(paths[i], O_WRONLY);
        CHECK(dprintf(fd, "through %s\n", paths[i]) > 0 && !close(fd));
    }
    int saved = dup(1);
    CHECK(dup2(open("/dev/null", O_WRONLY), 1) == 1);
    puts("unseen");
    dprintf(saved, "through a copy\n");
}

// Each call would fail in another way, or succeed, if it reached the kernel.
SCENARIO(optional_features_are_denied) {
    enum { USER_MODE_ONLY = 1, PEEK_TEXT = 1 };
    const unsigned long pagemap_scan = 0xc0606610;
    CHECK(outcome(syscall(SYS_userfaultfd, USER_MODE_ONLY)) == -EPERM);
    CHECK(outcome(syscall(SYS_ptrace, PEEK_TEXT, getpid(), 0, 0)) == -EPERM);
    CHECK(outcome(syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0)) == -EPERM);
    CHECK(outcome(syscall(SYS_ioctl, -1, pagemap_scan, NULL)) == -ENOTTY);
    CHECK(outcome(unshare(CLONE_NEWUSER)) == -EPERM);
}

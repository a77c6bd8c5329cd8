// Makes the calls that stdin lists, one to a line as "NAME A B C", and prints what each gave. The
// operands are any natural numbers. No call blocks, and no result depends on time or addresses.
#include "fixture.h"

#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

enum { SLOTS = 4, MAX_PAGES = 6, MAX_TRANSFER = 100000 };

static int fds[SLOTS] = {-1, -1, -1, -1};
static struct area {
    char *start;
    long size;
} areas[SLOTS];
static char buffer[MAX_TRANSFER];
static unsigned long a, b, c;
static volatile uint64_t signal_history;

#define FD(n) fds[(n) % SLOTS]
#define AREA(n) (&areas[(n) % SLOTS])
#define PICK(n, ...) ((int[]){__VA_ARGS__}[(n) % COUNT(((int[]){__VA_ARGS__}))])
#define SIGNAL(n) PICK(n, SIGUSR1, SIGUSR2, SIGALRM, SIGRTMIN + 3, SIGRTMIN + 4)

static const char *path(unsigned long n) { return (const char *[]){"one", "two", "three"}[n % 3]; }

// Most transfers are short, and some exceed a pipe.
static long length(unsigned long n) { return n / 4 % (n % 4 ? 300 : MAX_TRANSFER); }

static char *filled(void) {
    for (long i = 0; i < length(b); i++)
        buffer[i] = i * 7 + c;
    return buffer;
}

static long keep(unsigned long slot, int fd) {
    if (fd >= 0) {
        close(FD(slot));
        FD(slot) = fd;
    }
    return fd;
}

static long keep_pair(int result, int ends[2]) {
    return result ? result : keep(a, ends[0]) * 100 + keep(a + 1, ends[1]);
}

static long do_open(void) {
    int flags = PICK(c, O_CREAT, O_CREAT | O_APPEND, O_CREAT | O_TRUNC, O_CREAT | O_EXCL, 0);
    return keep(a, open(path(b), O_RDWR | flags, 0600));
}

static long do_pipe(void) {
    int ends[2];
    return keep_pair(pipe2(ends, O_NONBLOCK), ends);
}

static long do_socketpair(void) {
    int ends[2], type = PICK(b, SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET);
    return keep_pair(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends), ends);
}

static long do_close(void) {
    int fd = FD(a);
    FD(a) = -1;
    return close(fd);
}

static struct iovec *halves(char *data) {
    static struct iovec parts[2];
    long first = c % (length(b) + 1);
    parts[0] = (struct iovec){data, first};
    parts[1] = (struct iovec){data + first, length(b) - first};
    return parts;
}

static long do_recvmsg(void) {
    struct msghdr message = {.msg_iov = halves(buffer), .msg_iovlen = 2};
    long result = recvmsg(FD(a), &message, PICK(c, 0, MSG_PEEK, MSG_TRUNC));
    return result < 0 ? result : result * 256 + message.msg_flags;
}

static long do_fstat(void) {
    struct stat status;
    return fstat(FD(a), &status) ? -1 : status.st_size;
}

static long do_poll(void) {
    struct pollfd *polled = (struct pollfd *)buffer;
    for (int i = 0; i < SLOTS; i++)
        polled[i] = (struct pollfd){fds[i], POLLIN | POLLOUT, 0};
    return poll(polled, SLOTS, 0);
}

static long do_epoll(void) {
    int set = epoll_create1(0);
    for (int i = 0; i < SLOTS; i++)
        epoll_ctl(set, EPOLL_CTL_ADD, fds[i], &(struct epoll_event){EPOLLIN, {.u64 = i}});
    long result = epoll_wait(set, (struct epoll_event *)buffer, 1 + b % SLOTS, 0);
    close(set);
    return result;
}

static long do_munmap(void) {
    struct area old = *AREA(a);
    *AREA(a) = (struct area){0};
    return old.start ? munmap(old.start, old.size) : 0;
}

static long map_area(int fd, int flags) {
    do_munmap();
    long size = (1 + c % MAX_PAGES) * PAGE;
    char *start = mmap(NULL, size, READ_WRITE, flags | PICK(c / 8, MAP_PRIVATE, MAP_SHARED), fd, 0);
    if (start == MAP_FAILED)
        return -1;
    *AREA(a) = (struct area){start, size};
    return size;
}

static long do_mremap(void) {
    struct area *area = AREA(a);
    long size = (1 + b % MAX_PAGES) * PAGE;
    char *start = area->start ? mremap(area->start, area->size, size, MREMAP_MAYMOVE) : NULL;
    if (!start || start == MAP_FAILED)
        return -!!start;
    area->start = start;
    return area->size = size;
}

static long do_mprotect(void) {
    return mprotect(AREA(a)->start, AREA(a)->size, PICK(b, READ_WRITE, PROT_READ, PROT_NONE));
}

static long do_madvise(void) {
    int advice = PICK(b, MADV_DONTNEED, MADV_WILLNEED, MADV_REMOVE, MADV_NORMAL, 77);
    return madvise(AREA(a)->start, AREA(a)->size, advice);
}

static sigjmp_buf escape;

HANDLER(flee) { siglongjmp(escape, 1); }

// An access may fault, for its protection or for lying past the end of its file.
static long access_area(int writes) {
    if (!AREA(a)->start)
        return 0;
    if (sigsetjmp(escape, 0))
        return errno = EFAULT, -1;
    if (writes)
        ((volatile char *)AREA(a)->start)[b * 61 % AREA(a)->size] = c | 1;
    else
        for (long at = 0; at < AREA(a)->size; at += PAGE)
            ((uint64_t *)buffer)[at / PAGE] = checksum(AREA(a)->start + at, PAGE);
    return 1;
}

HANDLER(note_signal) {
    int value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
    signal_history = signal_history * 131 + number + value;
}

static long do_sigaction(void) {
    struct sigaction action = {.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO};
    action.sa_flags |= PICK(b, 0, SA_RESTART, SA_NODEFER, SA_ONSTACK);
    if (c % 4 == 0)
        action = (struct sigaction){.sa_handler = SIG_IGN};
    else if (c % 4 == 1)
        sigfillset(&action.sa_mask);
    struct sigaction old;
    return sigaction(SIGNAL(a), &action, &old) ? -1 : old.sa_flags;
}

static long do_sigtimedwait(void) {
    sigset_t set = mask(SIG_BLOCK, SIGNAL(a));
    return sigtimedwait(&set, NULL, &(struct timespec){0});
}

static long do_sigaltstack(void) {
    static char stack[1 << 16];
    return sigaltstack(&(stack_t){stack, PICK(a, 0, SS_DISABLE), sizeof stack}, NULL);
}

static long perform(const char *name) {
#define CALL(word, call)                                                                           \
    if (!strcmp(name, word))                                                                       \
    return call
    CALL("open", do_open());
    CALL("pipe", do_pipe());
    CALL("socketpair", do_socketpair());
    CALL("eventfd", keep(a, eventfd(b, EFD_NONBLOCK)));
    CALL("dup", keep(a, dup(FD(b))));
    CALL("close", do_close());
    CALL("read", read(FD(a), buffer, length(b)));
    CALL("readv", readv(FD(a), halves(buffer), 2));
    CALL("pread", pread(FD(a), buffer, length(b), length(c)));
    CALL("write", write(FD(a), filled(), length(b)));
    CALL("writev", writev(FD(a), halves(filled()), 2));
    CALL("pwrite", pwrite(FD(a), filled(), length(b), length(c)));
    CALL("sendfile", sendfile(FD(a), FD(c), NULL, length(b)));
    CALL("lseek", lseek(FD(a), length(b), PICK(c, SEEK_SET, SEEK_CUR, SEEK_END)));
    CALL("ftruncate", ftruncate(FD(a), length(b)));
    CALL("fstat", do_fstat());
    CALL("fionread", ioctl(FD(a), FIONREAD, buffer));
    CALL("unlink", unlink(path(a)));
    CALL("rename", rename(path(a), path(b)));
    CALL("send", send(FD(a), filled(), length(b), 0));
    CALL("recvmsg", do_recvmsg());
    CALL("shutdown", shutdown(FD(a), b % 3));
    CALL("getsockopt", getsockopt(FD(a), SOL_SOCKET, SO_TYPE, buffer, &(socklen_t){b % 9}));
    CALL("poll", do_poll());
    CALL("epoll", do_epoll());
    CALL("mmap", map_area(-1, MAP_ANONYMOUS));
    CALL("mmap-file", map_area(FD(b), 0));
    CALL("munmap", do_munmap());
    CALL("mremap", do_mremap());
    CALL("mprotect", do_mprotect());
    CALL("madvise", do_madvise());
    CALL("load", access_area(0));
    CALL("store", access_area(1));
    CALL("sigaction", do_sigaction());
    CALL("sigprocmask", (mask(PICK(b, SIG_BLOCK, SIG_UNBLOCK), SIGNAL(a)), 0));
    CALL("raise", raise(SIGNAL(a)));
    CALL("sigqueue", sigqueue(getpid(), SIGNAL(a), (union sigval){.sival_int = b}));
    CALL("sigpending", syscall(SYS_rt_sigpending, buffer, 8));
    CALL("sigtimedwait", do_sigtimedwait());
    CALL("sigaltstack", do_sigaltstack());
    CHECK(!"a known call");
}

SCENARIO(alone) {
    for (int i = 0; i < 5; i++)
        handle(SIGNAL(i), note_signal, 0);
    handle(SIGPIPE, note_signal, 0);
    handle(SIGSEGV, flee, SA_NODEFER);
    handle(SIGBUS, flee, SA_NODEFER);
    for (char name[32]; scanf("%31s %lu %lu %lu", name, &a, &b, &c) == 4;) {
        memset(buffer, 0, sizeof buffer);
        long result = outcome(perform(name));
        printf("%s = %ld, buffer %lx, signals %lx\n", name, result, checksum(buffer, sizeof buffer),
               signal_history);
    }
}

THREAD(keep_calling) {
    for (;;)
        usleep(random_word() % 50);
    return NULL;
}

// The second thread takes no signals, which keeps their order fixed.
SCENARIO(accompanied) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    start(keep_calling, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    scenario_alone();
}

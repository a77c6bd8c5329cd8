// Signals: their delivery, the calls that they interrupt, and death by them.
#include "fixture.h"

#include <setjmp.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <ucontext.h>

static volatile int caught;
static int ends[2];
static sigjmp_buf escape;

HANDLER(count) { caught++; }

HANDLER(print_value) {
    printf("signal +%d, value %d, code %d\n", number - SIGRTMIN, info->si_value.sival_int,
           info->si_code);
    caught++;
}

SCENARIO(queued) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    struct sigaction action = {.sa_sigaction = print_value, .sa_flags = SA_SIGINFO};
    action.sa_mask = all;
    CHECK(!sigaction(SIGRTMIN + 1, &action, NULL) && !sigaction(SIGRTMIN + 2, &action, NULL));
    CHECK(!sigprocmask(SIG_SETMASK, &all, NULL));
    for (int i = 0; i < 100; i++)
        CHECK(!sigqueue(getpid(), SIGRTMIN + 2 - i % 2, (union sigval){.sival_int = i}));
    CHECK(!sigprocmask(SIG_SETMASK, &none, NULL));
    CHECK(caught == 100);
}

static char other_stack[1 << 16];

static void use_other_stack(void) {
    CHECK(!sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL));
}

HANDLER(print_stack) {
    stack_t now;
    CHECK(!sigaltstack(NULL, &now));
    printf("on the other stack: %d, flags %d\n",
           (uintptr_t)&now - (uintptr_t)other_stack < sizeof other_stack, now.ss_flags);
    SHOW(syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

SCENARIO(altstack) {
    use_other_stack();
    handle(SIGUSR1, print_stack, SA_ONSTACK);
    handle(SIGUSR2, print_stack, 0);
    raise(SIGUSR1);
    raise(SIGUSR2);
    raise(SIGUSR1);
}

SCENARIO(resethand) {
    handle(SIGUSR1, count, SA_RESETHAND);
    raise(SIGUSR1);
    struct sigaction now;
    CHECK(!sigaction(SIGUSR1, NULL, &now) && now.sa_handler == SIG_DFL && caught == 1);
    puts("the next one kills");
    raise(SIGUSR1);
}

HANDLER(feed_at_third) {
    if (++caught == 3)
        CHECK(write(ends[1], "x", 1) == 1);
}

SCENARIO(restart) {
    char byte;
    CHECK(!pipe(ends));
    handle(SIGALRM, feed_at_third, SA_RESTART);
    set_alarm(5000, 5000);
    SHOW(read(ends[0], &byte, 1));

    // These are never restarted.
    struct timespec left;
    SHOW(nanosleep(&(struct timespec){20, 0}, &left));
    CHECK(left.tv_sec > 0 && left.tv_sec <= 20);
    SHOW(poll(NULL, 0, -1));

    handle(SIGALRM, count, 0);
    SHOW(read(ends[0], &byte, 1));
    static char more_than_fits[1 << 20];
    SHOW(write(ends[1], more_than_fits, sizeof more_than_fits));
    set_alarm(0, 0);
}

static int is_blocked(int number) {
    sigset_t now;
    CHECK(!sigprocmask(SIG_BLOCK, NULL, &now));
    return sigismember(&now, number);
}

SCENARIO(temporary_masks) {
    sigset_t none, pending;
    sigemptyset(&none);
    handle(SIGALRM, count, SA_RESTART);
    sigset_t alarm = mask(SIG_BLOCK, SIGALRM);

    set_alarm(5000, 0);
    SHOW(sigsuspend(&none));
    CHECK(caught == 1 && is_blocked(SIGALRM));

    raise(SIGALRM);
    SHOW(ppoll(NULL, 0, &(struct timespec){0, 1000000}, &alarm));
    CHECK(caught == 1 && !sigpending(&pending) && sigismember(&pending, SIGALRM));
    SHOW(ppoll(NULL, 0, NULL, &none));
    CHECK(caught == 2 && is_blocked(SIGALRM));

    set_alarm(5000, 0);
    SHOW(pselect(0, NULL, NULL, NULL, NULL, &none));
    CHECK(caught == 3 && is_blocked(SIGALRM));
}

THREAD(await_signal) {
    int number;
    CHECK(!sigwait(argument, &number));
    printf("sigwait gave %d\n", number);
    return NULL;
}

SCENARIO(sigwait) {
    sigset_t set = mask(SIG_BLOCK, SIGTERM);
    pthread_t waiter = start(await_signal, &set);
    nap(5);
    kill(getpid(), SIGTERM);
    join(waiter);
    SHOW(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}));

    struct signalfd_siginfo info;
    kill(getpid(), SIGTERM);
    CHECK(read(signalfd(-1, &set, 0), &info, sizeof info) == sizeof info);
    CHECK(info.ssi_signo == SIGTERM && (pid_t)info.ssi_pid == getpid());
}

HANDLER(feed) { CHECK(write(ends[1], "x", 1) == 1); }

// Only the handler can end the read, so a signal that is held back on the way into it hangs.
SCENARIO(just_before_blocking) {
    CHECK(!pipe(ends));
    handle(SIGALRM, feed, SA_RESTART);
    for (int round = 0; round < 1500; round++) {
        set_alarm(1 + round % 50, 0);
        for (volatile int i = 0; i < round * 7; i++)
            continue;
        CHECK(read(ends[0], &(char){0}, 1) == 1);
    }
}

HANDLER(unprotect) {
    printf("fault with code %d at offset %ld\n", info->si_code, (long)info->si_addr % PAGE);
    CHECK(!mprotect((void *)((long)info->si_addr & -PAGE), PAGE, READ_WRITE));
}

SCENARIO(own_sigsegv) {
    volatile char *pages = map(2 * PAGE, PROT_NONE, MAP_PRIVATE, -1);
    handle(SIGSEGV, unprotect, 0);
    pages[17] = 5;
    pages[PAGE + 99] = pages[17] + 1;
    printf("%d\n", pages[PAGE + 99]);
}

HANDLER(skip_instruction) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK((greg_t)info->si_addr == registers[REG_RIP]);
    registers[REG_RIP] += 2;
    registers[REG_RAX] = 1000 + info->si_code;
}

SCENARIO(own_sigill) {
    handle(SIGILL, skip_instruction, 0);
    long result;
    __asm__ volatile("ud2" : "=a"(result));
    printf("%ld\n", result);
    // The recorder's own traps must not reach the handler, nor depend on the mask.
    printf("~%llu\n", __builtin_ia32_rdtsc());
    mask(SIG_BLOCK, SIGILL);
    printf("~%llu\n", __builtin_ia32_rdtsc());
}

SCENARIO(own_sigsys) {
    handle(SIGSYS, count, 0);
    CHECK(getppid() > 0 && caught == 0);
    raise(SIGSYS);
    CHECK(caught == 1);
    mask(SIG_BLOCK, SIGSYS);
    kill(getpid(), SIGSYS);
    CHECK(getpgrp() > 0 && is_blocked(SIGSYS) && caught == 1);
    mask(SIG_UNBLOCK, SIGSYS);
    CHECK(caught == 2);
    signal(SIGSYS, SIG_IGN);
    raise(SIGSYS);
    CHECK(getsid(0) >= 0);
}

static void begin_dying(void) {
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    printf("~%lx\n", random_word());
    fprintf(stderr, "last words\n");
}

__attribute__((noinline)) static long descend(long depth) {
    volatile char frame[512];
    frame[0] = depth;
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void overflow_stack(void) {
    struct rlimit limit;
    CHECK(!getrlimit(RLIMIT_STACK, &limit) && limit.rlim_cur != RLIM_INFINITY);
    descend(0);
}

HANDLER(flee) { siglongjmp(escape, 1); }

SCENARIO(caught_stack_overflow) {
    use_other_stack();
    handle(SIGSEGV, flee, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        overflow_stack();
    puts("survived");
}

SCENARIO(stack_overflow) {
    begin_dying();
    overflow_stack();
}

THREAD(crash) { return *(void *volatile *)argument; }

SCENARIO(segfault) {
    begin_dying();
    crash(map(PAGE, PROT_NONE, MAP_PRIVATE, -1));
}

SCENARIO(segfault_in_thread) {
    begin_dying();
    join(start(crash, NULL));
}

SCENARIO(abort) {
    begin_dying();
    abort();
}

SCENARIO(sigterm) {
    begin_dying();
    kill(getpid(), SIGTERM);
}

SCENARIO(sigkill) {
    begin_dying();
    kill(getpid(), SIGKILL);
}

SCENARIO(sigpipe) {
    begin_dying();
    CHECK(!pipe(ends) && !close(ends[0]));
    SHOW(write(ends[1], "x", 1));
}

SCENARIO(alarm_while_spinning) {
    begin_dying();
    set_alarm(20000, 0);
    while (!caught)
        continue;
}

// The rest is for tests that send the signals. Each prints its process id when it is ready.

SCENARIO(blocked_victim) {
    printf("%d\n", getpid());
    pause();
}

SCENARIO(spinning_victim) {
    printf("%d\n", getpid());
    while (!caught)
        continue;
}

// Prints the number of each signal that comes, up to SIGTERM.
SCENARIO(listen) {
    int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGTERM, 40};
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    CHECK(!sigprocmask(SIG_BLOCK, &set, NULL));
    printf("%d\n", getpid());
    for (int number = 0; number != SIGTERM;)
        printf("%d\n", number = sigwaitinfo(&set, NULL));
}

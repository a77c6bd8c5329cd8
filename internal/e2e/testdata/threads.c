// Threads that race, wait for each other, and spin.
#include "fixture.h"

#include <sys/prctl.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile uint64_t unguarded;
static volatile int flag;

THREAD(race) {
    for (int i = 0; i < 300; i++) {
        if (random_word() % 4 == 0)
            usleep(20);
        unguarded = unguarded * 31 + (long)argument;
    }
    return NULL;
}

SCENARIO(racing) {
    pthread_t threads[4];
    for (long i = 0; i < COUNT(threads); i++)
        threads[i] = start(race, (void *)(i + 1));
    for (int i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    printf("~%lx\n", unguarded);
}

THREAD(square) { return (void *)((long)argument * (long)argument); }

SCENARIO(short_threads) {
    long sum = 0;
    for (long batch = 0; batch < 100; batch++) {
        pthread_t threads[7];
        for (int i = 0; i < COUNT(threads); i++)
            threads[i] = start(square, (void *)(batch + i));
        for (int i = 0; i < COUNT(threads); i++)
            sum += (long)join(threads[i]);
    }
    printf("%ld\n", sum);
}

enum { WAITERS = 5, ROUNDS = 40 };
static int generation, arrived;

THREAD(await_generations) {
    pthread_mutex_lock(&lock);
    for (int round = 0; round < ROUNDS; round++) {
        arrived++;
        unguarded = unguarded * 7 + (long)argument;
        pthread_cond_broadcast(&changed);
        while (generation == round)
            pthread_cond_wait(&changed, &lock);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

SCENARIO(broadcast) {
    pthread_t threads[WAITERS];
    for (long i = 0; i < WAITERS; i++)
        threads[i] = start(await_generations, (void *)i);
    pthread_mutex_lock(&lock);
    for (; generation < ROUNDS; generation++, pthread_cond_broadcast(&changed))
        while (arrived < (generation + 1) * WAITERS)
            pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < WAITERS; i++)
        join(threads[i]);
    printf("%d arrivals\n~order %lx\n", arrived, unguarded);
}

// A loop in a file gets a probe, so its later rounds are quick. Each forced round takes longer.
enum { PROBED_ROUNDS = 6, FORCED_ROUNDS = 2 };

typedef long spinner(volatile int *until);

// Changes memory and a vector register as it goes, so a jump over it must restore both.
__attribute__((noinline)) static long compiled_spin(volatile int *until) {
    static unsigned char trail[3 * PAGE];
    double distance = 0;
    for (unsigned long i = 0; !*until; i++) {
        trail[i % sizeof trail] += i >> 8;
        distance += 1.5;
    }
    return (long)distance ^ checksum(trail, sizeof trail);
}

static spinner *generated_spin(void) {
    static const unsigned char code[] = {
        0x31, 0xc0,       //    xor %eax, %eax
        0x48, 0xff, 0xc0, // 1: inc %rax
        0x83, 0x3f, 0x00, //    cmpl $0, (%rdi)
        0x74, 0xf8,       //    je 1b
        0xc3,             //    ret
    };
    void *page = memcpy(map(PAGE, READ_WRITE, MAP_PRIVATE, -1), code, sizeof code);
    CHECK(!mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    return (spinner *)page;
}

THREAD(raise_flag_later) {
    nap(10);
    flag = 1;
    return NULL;
}

HANDLER(raise_flag) { flag = 1; }

static void spin_until_thread(spinner *spin, int rounds) {
    for (int round = 0; round < rounds; round++, flag = 0) {
        pthread_t thread = start(raise_flag_later, NULL);
        printf("~%lx\n", spin(&flag));
        join(thread);
    }
}

static void spin_until_timer(spinner *spin, int rounds) {
    handle(SIGALRM, raise_flag, 0);
    for (int round = 0; round < rounds; round++, flag = 0) {
        set_alarm(10000, 0);
        printf("~%lx\n", spin(&flag));
    }
}

SCENARIO(spin_until_thread) { spin_until_thread(compiled_spin, PROBED_ROUNDS); }

SCENARIO(spin_until_timer) { spin_until_timer(compiled_spin, PROBED_ROUNDS); }

SCENARIO(generated_spin_until_thread) { spin_until_thread(generated_spin(), FORCED_ROUNDS); }

SCENARIO(generated_spin_until_timer) { spin_until_timer(generated_spin(), FORCED_ROUNDS); }

// Unless it is root, such a process cannot open its own /proc/self/pagemap.
SCENARIO(not_dumpable) {
    CHECK(!prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
    spin_until_thread(generated_spin(), FORCED_ROUNDS);
    spin_until_thread(compiled_spin, PROBED_ROUNDS);
    SHOW(prctl(PR_GET_DUMPABLE, 0, 0, 0, 0));
}

THREAD(work_under_lock) {
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&lock);
        flag++;
        pthread_mutex_unlock(&lock);
        usleep(100);
    }
    return NULL;
}

// The lock is held across the only call, so threads that change over at calls starve the worker.
SCENARIO(polling) {
    pthread_t worker = start(work_under_lock, NULL);
    long polls = 0;
    for (int seen = 0; seen < 20; polls++) {
        pthread_mutex_lock(&lock);
        sched_yield();
        seen = flag;
        pthread_mutex_unlock(&lock);
    }
    join(worker);
    printf("~%ld polls\n", polls);
}

static void announce(void *text) { puts(text); }

THREAD(read_for_ever) {
    pthread_cleanup_push(announce, "left read");
    CHECK(read(*(int *)argument, &(char){0}, 1) == 1);
    pthread_cleanup_pop(0);
    return NULL;
}

THREAD(wait_for_ever) {
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(announce, "left pthread_cond_wait");
    while (!flag)
        pthread_cond_wait(&changed, &lock);
    pthread_cleanup_pop(0);
    return NULL;
}

THREAD(spin_for_ever) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    return (void *)compiled_spin(&flag);
}

SCENARIO(cancel) {
    int ends[2];
    CHECK(!pipe(ends));
    void *(*bodies[])(void *) = {read_for_ever, wait_for_ever, spin_for_ever};
    for (int i = 0; i < COUNT(bodies); i++) {
        pthread_t thread = start(bodies[i], ends);
        nap(10);
        CHECK(!pthread_cancel(thread) && join(thread) == PTHREAD_CANCELED);
    }
}

static void make_lock(int robustness, int protocol) {
    pthread_mutexattr_t attributes;
    CHECK(!pthread_mutexattr_init(&attributes));
    CHECK(!pthread_mutexattr_setrobust(&attributes, robustness));
    CHECK(!pthread_mutexattr_setprotocol(&attributes, protocol));
    CHECK(!pthread_mutex_init(&lock, &attributes));
}

THREAD(die_holding_lock) {
    CHECK(!pthread_mutex_lock(&lock));
    flag = 1;
    nap(10);
    return NULL;
}

static void inherit_lock(int protocol) {
    make_lock(PTHREAD_MUTEX_ROBUST, protocol);
    pthread_t holder = start(die_holding_lock, NULL);
    while (!flag)
        nap(1);
    CHECK(pthread_mutex_lock(&lock) == EOWNERDEAD);
    CHECK(!pthread_mutex_consistent(&lock) && !pthread_mutex_unlock(&lock));
    CHECK(!pthread_mutex_lock(&lock));
    join(holder);
}

SCENARIO(robust_mutex) { inherit_lock(PTHREAD_PRIO_NONE); }

SCENARIO(robust_pi_mutex) { inherit_lock(PTHREAD_PRIO_INHERIT); }

THREAD(count_under_lock) {
    for (int i = 0; i < 50; i++) {
        CHECK(!pthread_mutex_lock(&lock));
        int seen = flag;
        usleep(20);
        flag = seen + 1;
        CHECK(!pthread_mutex_unlock(&lock));
    }
    return NULL;
}

SCENARIO(pi_mutex) {
    make_lock(PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT);
    pthread_t first = start(count_under_lock, NULL), second = start(count_under_lock, NULL);
    count_under_lock(NULL);
    join(first);
    join(second);
    printf("%d\n", flag);
}

THREAD(outlive_main) {
    join(*(pthread_t *)argument);
    puts("the last thread");
    exit(0);
}

SCENARIO(main_ends_first) {
    static pthread_t self;
    self = pthread_self();
    start(outlive_main, &self);
    pthread_exit(NULL);
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static volatile int holder_runs, poller_done;

static void *poll_for_guard(void *unused) {
    while (!holder_runs || pthread_mutex_trylock(&guard))
        sched_yield();
    poller_done = 1;
    pthread_mutex_unlock(&guard);
    return unused;
}

SCENARIO(lock_held_across_calls) {
    pthread_t poller;
    long calls = 0;
    CHECK(!pthread_create(&poller, NULL, poll_for_guard, NULL));
    for (; !poller_done; calls++) {
        pthread_mutex_lock(&guard);
        holder_runs = 1;
        getppid();
        pthread_mutex_unlock(&guard);
    }
    CHECK(!pthread_join(poller, NULL));
    printf("~ %ld %d\n", calls, getpid());
}

// What one thread or process does to the memory, descriptors and locks of another.
#include "fixture.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>

#define MIB (1L << 20)

static int sized_file(long size) {
    int fd = open("data", O_RDWR | O_CREAT, 0600);
    CHECK(!ftruncate(fd, size));
    return fd;
}

static int ends[2];

THREAD(answer_later) {
    nap(50);
    CHECK(write(ends[1], "x", 1) == 1);
    return NULL;
}

SCENARIO(child_makes_descriptor_block) {
    int events = ends[1] = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    struct sockaddr_storage self = {.ss_family = AF_UNIX};
    socklen_t length = sizeof self;
    CHECK(!bind(events, (void *)&self, sizeof(sa_family_t)));
    CHECK(!getsockname(events, (void *)&self, &length) && !connect(events, (void *)&self, length));
    pid_t child = fork();
    if (!child)
        _exit(fcntl(events, F_SETFL, 0));
    CHECK(reap(child) == 0);
    pthread_t thread = start(answer_later, NULL);
    SHOW(read(events, &(char){0}, 1));
    join(thread);
}

static struct pollfd polled[2];

THREAD(edit_then_wake) {
    nap(50);
    polled[1].events = POLLOUT;
    return answer_later(NULL);
}

SCENARIO(poll_array_edited_meanwhile) {
    CHECK(!pipe(ends));
    polled[0] = (struct pollfd){ends[0], POLLIN, 0};
    polled[1] = (struct pollfd){-1, 0, 0};
    pthread_t thread = start(edit_then_wake, NULL);
    SHOW(poll(polled, 2, -1));
    SHOW(polled[1].events);
    join(thread);
}

SCENARIO(written_by_a_process_without_the_mapping) {
    volatile char *view = map(MIB, PROT_READ, MAP_SHARED, sized_file(MIB));
    CHECK(system("printf x 1<>data") == 0);
    SHOW(view[0]);
}

SCENARIO(old_file_gains_a_writer) {
    int fd = sized_file(PAGE);
    CHECK(!futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}));
    volatile char *view = map(PAGE, PROT_READ, MAP_SHARED, open("data", O_RDONLY));
    pid_t child = fork();
    if (!child) {
        *(char *)map(PAGE, READ_WRITE, MAP_SHARED, fd) = 'x';
        _exit(0);
    }
    CHECK(reap(child) == 0);
    SHOW(view[0]);
}

SCENARIO(large_mappings_that_no_other_writes) {
    CHECK(pwrite(sized_file(64 * MIB), "x", 1, 40 * MIB) == 1);
    volatile char *model = map(64 * MIB, PROT_READ, MAP_SHARED, open("data", O_RDONLY));
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child)
        _exit(read(ends[0], &(char){0}, 1) == 1 ? model[40 * MIB] : 0);
    int sparse = open("sparse", O_RDWR | O_CREAT, 0600);
    CHECK(pwrite(sparse, "y", 1, 6000 * MIB) == 1);
    volatile char *own = map(6001 * MIB, READ_WRITE, MAP_SHARED, sparse);
    answer_later(NULL);
    SHOW(reap(child));
    SHOW(own[6000 * MIB] + own[3000 * MIB]);
}

SCENARIO(shared_pages_removed) {
    char *memory = map(2 * MIB, READ_WRITE, MAP_SHARED, -1);
    memset(memory, 1, 2 * MIB);
    CHECK(!madvise(memory, 2 * MIB, MADV_REMOVE));
    SHOW(checksum(memory, 2 * MIB));
}

SCENARIO(system_v_memory) {
    int id = shmget(IPC_PRIVATE, 3 * PAGE + 1, 0600);
    volatile uint64_t *first = shmat(id, NULL, 0);
    CHECK(first != MAP_FAILED && !shmctl(id, IPC_RMID, NULL));
    first[1] = 7;
    pid_t child = fork();
    if (!child) {
        uint64_t *second = shmat(id, NULL, 0);
        second[3 * PAGE / 8] = random_word();
        _exit(second[1] + shmdt(second));
    }
    SHOW(reap(child));
    printf("~%lx\n", first[3 * PAGE / 8]);
    SHOW(shmdt((void *)first));
}

// The kernel writes through a pointer in the argument.
SCENARIO(interface_list) {
    struct ifreq interfaces[16] = {0};
    struct ifconf list = {.ifc_len = sizeof interfaces, .ifc_req = interfaces};
    SHOW(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCGIFCONF, &list));
    printf("%d %lx\n", list.ifc_len, checksum(interfaces, sizeof interfaces));
}

SCENARIO(stops_itself_while_sharing) {
    volatile int *word = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    pid_t child = fork();
    if (!child) {
        raise(SIGSTOP);
        _exit(*word);
    }
    CHECK(waitpid(child, NULL, WUNTRACED) == child);
    *word = 5;
    CHECK(!kill(child, SIGCONT));
    SHOW(reap(child));
}

static pthread_mutex_t *shared_mutex(int protocol, int robustness) {
    pthread_mutex_t *mutex = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    pthread_mutexattr_t kind;
    CHECK(!pthread_mutexattr_init(&kind) && !pthread_mutexattr_setprotocol(&kind, protocol) &&
          !pthread_mutexattr_setrobust(&kind, robustness) &&
          !pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED) &&
          !pthread_mutex_init(mutex, &kind));
    return mutex;
}

HANDLER(ignore) {}

SCENARIO(signal_during_shared_pi_lock) {
    pthread_mutex_t *mutex = shared_mutex(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
    volatile int *inside = (int *)(mutex + 1);
    *inside = !pthread_mutex_lock(mutex);
    pid_t child = fork();
    if (!child) {
        handle(SIGALRM, ignore, 0);
        set_alarm(5000, 5000);
        _exit(pthread_mutex_lock(mutex) ? 9 : *inside);
    }
    nap(100);
    *inside = 0;
    CHECK(!pthread_mutex_unlock(mutex));
    SHOW(reap(child));
}

SCENARIO(exit_holding_a_shared_robust_mutex) {
    for (int round = 0; round < 20; round++) {
        pthread_mutex_t *mutex = shared_mutex(PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
        volatile int *taken = (int *)(mutex + 1);
        pid_t child = fork();
        if (!child) {
            *taken = !pthread_mutex_lock(mutex);
            nap(2);
            _exit(0);
        }
        long polls = 0;
        for (; !*taken || pthread_mutex_trylock(mutex) != EOWNERDEAD; polls++)
            sched_yield();
        printf("~%ld polls, status %d\n", polls, reap(child));
    }
}

static volatile int received;

HANDLER(count_signal) { __atomic_add_fetch(&received, 1, __ATOMIC_SEQ_CST); }

// A bad pointer makes the stub fault, and the signals arrive while it handles that.
SCENARIO(queued_signals_during_faults) {
    enum { SENT = 5000 };
    handle(SIGRTMIN + 1, count_signal, SA_RESTART);
    pid_t parent = getpid(), child = fork();
    if (!child) {
        for (int sent = 0; sent < SENT;)
            sent += sigqueue(parent, SIGRTMIN + 1, (union sigval){0}) == 0;
        _exit(0);
    }
    while (waitpid(child, NULL, WNOHANG) == 0)
        syscall(SYS_access, 8, F_OK);
    SHOW(received);
}

__asm__(".pushsection .text\n"
        ".type read_counter, @function\n"
        "read_counter: .cfi_startproc; rdtsc; ret; .cfi_endproc\n"
        ".size read_counter, . - read_counter\n"
        ".popsection");
extern const char read_counter[];

SCENARIO(copied_code) {
    void *copy = memcpy(map(PAGE, READ_WRITE, MAP_PRIVATE, -1), read_counter, 3);
    CHECK(!mprotect(copy, PAGE, PROT_READ | PROT_EXEC));
    printf("~%u\n", ((unsigned (*)(void))copy)());
}

// The rest end with a gap, or after the recording.

THREAD(spawn_slowly) {
    if (!vfork()) {
        nap(300);
        _exit(write(STDOUT_FILENO, "the child goes on\n", 18) < 0);
    }
    return NULL;
}

SCENARIO(exit_during_vfork) {
    start(spawn_slowly, NULL);
    nap(100);
}

SCENARIO(own_seccomp_filter) {
    struct sock_filter no_sockets[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
          !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT(no_sockets), no_sockets}));
    SHOW(*(char *)map(PAGE, PROT_READ, MAP_PRIVATE, sized_file(PAGE)));
    SHOW(system("echo a program"));
}

SCENARIO(too_little_address_space) {
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){12 * MIB, 12 * MIB}));
    execlp("echo", "echo", "a program", NULL);
}

// Children, programs, and what processes share.
#include "fixture.h"

#include <semaphore.h>
#include <spawn.h>

extern char **environ;

// What the other scenarios execute.
SCENARIO(child) {
    const char *greeting = getenv("GREETING");
    printf("%s: %s\n~%lx\n", arguments[2], greeting ? greeting : "-", random_word());
    exit(7);
}

#define CHILD(name) ((char *[]){arguments[0], "child", name, NULL})

SCENARIO(fork) {
    uint64_t inherited = random_word();
    for (int i = 0; i < 5; i++) {
        pid_t child = fork();
        if (!child) {
            pid_t grandchild = fork();
            printf("~%lx\n", inherited ^= random_word());
            _exit(grandchild ? reap(grandchild) + 10 : i);
        }
        printf("%d\n", reap(child));
    }
    printf("~%lx\n", inherited);
}

THREAD(keep_calling) {
    while (!usleep(50))
        continue;
    return NULL;
}

SCENARIO(fork_among_threads) {
    start(keep_calling, NULL);
    scenario_fork();
}

SCENARIO(vfork) {
    static volatile uint64_t from_child;
    pid_t child = vfork();
    if (!child) {
        from_child = syscall(SYS_getpid);
        _exit(3);
    }
    CHECK(reap(child) == 3 && from_child == (uint64_t)child);
    char **words = CHILD("after vfork");
    if (!(child = vfork()))
        _exit(execv(words[0], words));
    printf("%d\n", reap(child));
}

SCENARIO(posix_spawn) {
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, 2, 1);
    CHECK(!posix_spawn(&child, arguments[0], NULL, NULL, CHILD("spawned"), environ));
    printf("%d\n", reap(child));
    CHECK(!posix_spawn(&child, arguments[0], &actions, NULL, CHILD("to stderr"), environ));
    printf("%d\n", reap(child));
    CHECK(posix_spawn(&child, "./missing", NULL, NULL, CHILD("none"), environ) == ENOENT);
    CHECK(posix_spawn(&child, "/dev/null", NULL, NULL, CHILD("none"), environ) == EACCES);
    SHOW(wait(NULL));
}

SCENARIO(execve) {
    SHOW(execv("./missing", CHILD("none")));
    execve(arguments[0], CHILD("executed"), (char *[]){"GREETING=hello", NULL});
}

THREAD(execute) {
    scenario_execve();
    return NULL;
}

SCENARIO(execve_from_thread) { join(start(execute, NULL)); }

SCENARIO(execve_self) { execv("/proc/self/exe", CHILD("again")); }

SCENARIO(fexecve) {
    fexecve(open(arguments[0], O_RDONLY | O_CLOEXEC), CHILD("by descriptor"), environ);
}

static void write_script(const char *path, const char *format, const char *interpreter) {
    int fd = open(path, O_WRONLY | O_CREAT, 0755);
    CHECK(dprintf(fd, format, interpreter) > 0 && !close(fd));
}

SCENARIO(scripts) {
    write_script("bare", "%s\n", "echo");
    SHOW(execl("./bare", "bare", NULL));
    write_script("orphan", "#!%s\n", "./missing");
    SHOW(execl("./orphan", "orphan", NULL));
    write_script("inner", "#!%s child\n", arguments[0]);
    write_script("outer", "#! %s \n", "./inner");
    execl("./outer", "outer", NULL);
}

SCENARIO(groups) {
    pid_t children[3];
    for (int i = 0; i < COUNT(children); i++) {
        if (!(children[i] = fork()))
            _exit(sleep(30));
        CHECK(!setpgid(children[i], children[0]) && getpgid(children[i]) == children[0]);
    }
    int status;
    CHECK(!kill(children[1], SIGSTOP));
    CHECK(waitpid(children[1], &status, WUNTRACED) == children[1] && WIFSTOPPED(status));
    CHECK(!kill(children[1], SIGCONT));
    CHECK(waitpid(children[1], &status, WCONTINUED) == children[1] && WIFCONTINUED(status));
    CHECK(!killpg(children[0], SIGTERM));
    for (int i = 0; i < COUNT(children); i++)
        printf("%d\n", reap(children[i]));
}

SCENARIO(descriptor_passing) {
    int pair[2], ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    pid_t child = fork();
    if (!child) {
        CHECK(!pipe(ends) && dprintf(ends[1], "~%lx", random_word()) > 0);
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &ends[0], sizeof(int));
        _exit(sendmsg(pair[1], &message, 0) != 1);
    }
    char text[32] = {0};
    CHECK(recvmsg(pair[0], &message, 0) == 1 && reap(child) == 0);
    memcpy(&ends[0], CMSG_DATA(header), sizeof(int));
    CHECK(read(ends[0], text, sizeof text - 1) > 0);
    printf("descriptor %d\n%s\n", ends[0], text);
}

struct board {
    pthread_mutex_t lock;
    sem_t signal;
    volatile uint64_t count, order;
};

static struct board *new_board(void) {
    struct board *b = map(sizeof *b, READ_WRITE, MAP_SHARED, -1);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    CHECK(!pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    CHECK(!pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    CHECK(!pthread_mutex_init(&b->lock, &attributes) && !sem_init(&b->signal, 1, 0));
    return b;
}

SCENARIO(shared_futexes) {
    struct board *b = new_board();
    pid_t children[3];
    for (int i = 0; i < COUNT(children); i++) {
        if ((children[i] = fork()))
            continue;
        for (int round = 0; round < 60; round++) {
            CHECK(!pthread_mutex_lock(&b->lock));
            uint64_t seen = b->count;
            usleep(10);
            b->count = seen + 1;
            b->order = b->order * 31 + i + random_word() % 2;
            CHECK(!pthread_mutex_unlock(&b->lock));
        }
        _exit(sem_post(&b->signal));
    }
    for (int i = 0; i < COUNT(children); i++)
        CHECK(!sem_wait(&b->signal));
    printf("%lu\n~%lx\n", b->count, b->order);
    for (int i = 0; i < COUNT(children); i++)
        CHECK(reap(children[i]) == 0);
}

SCENARIO(shared_spin) {
    struct board *b = new_board();
    pid_t child = fork();
    for (uint64_t mine = !child; mine < 4; mine += 2) {
        while (b->count != mine)
            continue;
        b->count++;
    }
    if (!child)
        _exit(0);
    CHECK(reap(child) == 0 && b->count == 4);
}

// The child dies with the lock, while it runs: it holds whatever the recorder takes turns with.
SCENARIO(holder_killed) {
    struct board *b = new_board();
    pid_t child = fork();
    if (!child) {
        CHECK(!pthread_mutex_lock(&b->lock) && !sem_post(&b->signal));
        while (!b->order)
            continue;
        b->count = random_word();
        raise(SIGKILL);
    }
    CHECK(!sem_wait(&b->signal));
    b->order = 1;
    CHECK(pthread_mutex_lock(&b->lock) == EOWNERDEAD);
    printf("%d\n~%lx\n", reap(child), b->count);
}

#include "exec.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "arena.h"
#include "copier.h"
#include "freeze.h"
#include "guest.h"
#include "identity.h"
#include "link.h"
#include "print.h"
#include "program.h"
#include "ring.h"
#include "sharing.h"
#include "signals.h"
#include "streams.h"
#include "turn.h"

#define NOT_RECORDED 1 // in place of an error
#define MAX_ARRAY (1 << 20)
#define NAME_SIZE (PATH_SIZE + 32)

struct exec {
    struct thread *thread;
    u64 args[6];      // of execveat
    const char *path; // at which the stub can open the file, or NULL
    const char *name; // the one that the new program is told
    bool name_lasts;  // it still leads to the file after the exec
};
enum { DIRECTORY, PATH, ARGV, ENVP, FLAGS };

// Makes the real call, with the process as the next program should find it.
static long replace_process(struct thread *t, const u64 args[6]) {
    // A child that only shares memory, and has no parent waiting, must not leave with the turn.
    bool gives_turn = t->borrows_memory && !t->vfork_args;
    if (gives_turn)
        turn_release(t);
    else if (!t->borrows_memory)
        sharing_release();
    signals_hand_over(t);
    long error = guarded_call(&t->interrupted, SYS_execveat, args);
    signals_take_back(t);
    if (gives_turn)
        turn_acquire(t);
    else if (!t->borrows_memory)
        sharing_acquire();
    t->departure = STILL_HERE;
    return error;
}

static long exec_natively(const struct exec *e, enum gap_reason reason) {
    struct thread *t = e->thread;
    t->departure = LEFT_UNRECORDED;
    if (!t->borrows_memory)
        store(&ring->left, reason);
    long error = replace_process(t, e->args);
    store(&ring->left, GAP_NONE);
    return error;
}

// Returns the length of a guest's array of pointers, or -1.
static long count_pointers(u64 array) {
    u64 pointer;
    for (long n = 0; n < MAX_ARRAY; n++) {
        if (array && !guest_read(&pointer, array + n * sizeof pointer, sizeof pointer))
            break;
        if (!array || !pointer)
            return n;
    }
    return -1;
}

// Builds the arguments of the call that starts the next stub, in the thread's scratch.
static bool build_launch(const struct exec *e, const struct program *p, const int fds[2], int slot,
                         u64 args[6]) {
    long argc = count_pointers(e->args[ARGV]), envc = count_pointers(e->args[ENVP]);
    if (argc < 0 || envc < 0)
        return false;
    u64 pointers = p->word_count + argc + envc + 3;
    const char **argv =
        (void *)thread_scratch(e->thread, pointers * sizeof(char *) + 2 * NAME_SIZE);
    if (!argv)
        return false;

    const char **next = argv;
    for (u32 i = p->word_count; i > 0; i--)
        *next++ = p->words[i - 1];
    u64 dropped = p->word_count && argc ? 1 : 0; // a script loses its argv[0]
    guest_read(next, e->args[ARGV] + dropped * sizeof *next, (argc - dropped) * sizeof *next);
    next += argc - dropped;
    *next++ = NULL;

    const char **envp = next;
    char *launch = (char *)(argv + pointers), *end = append_text(launch, LAUNCH_VARIABLE);
    end = append_text(append_number(end, fds[TREE_FD]), ",");
    end = append_text(append_number(end, slot), ",");
    end = append_text(append_number(end, p->elf.fd), ",");
    append_text(end, e->name);
    guest_read(envp, e->args[ENVP], envc * sizeof *envp);
    envp[envc] = launch;
    envp[envc + 1] = NULL;

    memcpy(args, (u64[6]){fds[IMAGE_FD], (u64) "", (u64)argv, (u64)envp, AT_EMPTY_PATH},
           6 * sizeof *args);
    return true;
}

static long launch(const struct exec *e, const struct program *p, const int fds[2]) {
    struct thread *t = e->thread;
    // Until now a vfork child has been a thread in its parent's log.
    int slot = t->borrows_memory ? slot_claim(ROLE_GUEST) : own_slot;
    if (slot == NO_SLOT)
        return NOT_RECORDED;
    struct ring *next = t->borrows_memory ? slot_map_header(slot) : ring;
    u64 args[6];
    long error = NOT_RECORDED;
    if (next && build_launch(e, p, fds, slot, args)) {
        streams_export(t->process, next);
        if (t->borrows_memory) {
            arena_unmap(next);
            log_child(slot);
            slot_occupy(slot);
        }
        sys(fcntl, fds[TREE_FD], F_SETFD, 0);
        sys(fcntl, p->elf.fd, F_SETFD, 0);
        t->departure = LEFT_RECORDED;
        error = replace_process(t, args);
    } else if (t->borrows_memory) {
        arena_unmap(next);
    }
    if (t->borrows_memory)
        slot_abandon(slot);
    // Any other error is about the stub, and the program may do better without it.
    return error == RESTART_ALWAYS ? error : NOT_RECORDED;
}

static long exec(const struct exec *e) {
    struct program p;
    if (!e->thread->borrows_memory) {
        print_settle(e->thread);
        copier_end(); // the next program would get SIGCHLD for it
    }
    enum gap_reason refusal = GAP_FOREIGN_PROGRAM;
    if (e->path && !confined)
        refusal = program_open(&p, e->path, e->name_lasts ? e->name : NULL);
    if (refusal)
        return exec_natively(e, refusal);

    int fds[2] = {NO_FD, NO_FD};
    struct reply reply;
    link_ask(&(struct request){.kind = REQUEST_LAUNCH}, NO_FD, &reply, fds);
    if (freeze_is_due(e->thread))
        freeze_prepare_launch(fds);
    long error = reply.refusal || fds[TREE_FD] == NO_FD ? NOT_RECORDED : launch(e, &p, fds);
    sys(close, fds[IMAGE_FD]);
    sys(close, fds[TREE_FD]);
    sys(close, p.elf.fd);
    return error == NOT_RECORDED ? exec_natively(e, reply.refusal ?: GAP_NO_ANSWER) : error;
}

long exec_program(struct thread *t, const char *path, u64 argv, u64 envp) {
    return exec(&(struct exec){t, {AT_FDCWD, (u64)path, argv, envp}, path, path, true});
}

long exec_call(struct call *c) {
    struct exec e = {.thread = c->thread, .args = {AT_FDCWD, c->args[0], c->args[1], c->args[2]}};
    if (c->number == SYS_execveat)
        memcpy(e.args, c->args, sizeof e.args);
    char given[PATH_SIZE], name[NAME_SIZE];
    i32 directory = e.args[DIRECTORY];
    u32 flags = e.args[FLAGS];
    struct stat st;
    if (!guest_read_string(given, e.args[PATH], sizeof given) ||
        (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) ||
        failed(sys(newfstatat, directory, given, &st, flags)) || !S_ISREG(st.st_mode))
        return exec(&e);

    e.path = e.name = given;
    e.name_lasts = true;
    if (given[0] != '/' && directory != AT_FDCWD) {
        char *end = append_number(append_text(name, "/dev/fd/"), directory);
        append_text(append_text(end, given[0] ? "/" : ""), given);
        e.path = e.name = name;
        e.name_lasts = sys(fcntl, directory, F_GETFD) == 0;
    } else if (identity_is_exe_link(given)) {
        e.path = identity_program();
        e.args[PATH] = (u64)e.path;
    }
    return exec(&e);
}

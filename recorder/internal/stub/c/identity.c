#include "identity.h"

#include <fcntl.h>
#include <linux/prctl.h>

#include "guest.h"
#include "ring.h"

static char program[PATH_SIZE];
static bool chose_cpus; // after which the guest is told the truth

void identity_init(int fd, const char *path_given) {
    char link[32];
    append_number(append_text(link, "/proc/self/fd/"), fd);
    if (failed(sys(readlink, link, program, sizeof program - 1)))
        memcpy(program, path_given, min(strlen(path_given), sizeof program - 1));

    const char *name = path_given;
    for (const char *s = name; *s; s++)
        if (*s == '/')
            name = s + 1;
    sys(prctl, PR_SET_NAME, name);
}

const char *identity_program(void) { return program; }

bool identity_is_exe_link(const char *path) {
    const char *who = after_prefix(path, "/proc/");
    if (!who)
        return false;
    if (equal(who, "self/exe") || equal(who, "thread-self/exe"))
        return true;
    long pid = parse_number(&who, 10);
    return equal(who, "/exe") && pid == sys(getpid);
}

static bool names_exe_link(u64 address) {
    char path[32];
    return guest_read_string(path, address, sizeof path) && identity_is_exe_link(path);
}

// Returns the argument that holds a path whose last link the call follows, or -1.
static int followed_path(const struct call *c) {
    switch (c->number) {
    case SYS_stat:
    case SYS_access:
        return 0;
    case SYS_faccessat:
        return 1;
    case SYS_open:
        return c->args[1] & O_NOFOLLOW ? -1 : 0;
    case SYS_openat:
        return c->args[2] & O_NOFOLLOW ? -1 : 1;
    case SYS_statx:
        return c->args[2] & AT_SYMLINK_NOFOLLOW ? -1 : 1;
    case SYS_newfstatat:
    case SYS_faccessat2:
        return c->args[3] & AT_SYMLINK_NOFOLLOW ? -1 : 1;
    default:
        return -1;
    }
}

void identity_redirect(const struct call *c, u64 args[6]) {
    int i = followed_path(c);
    if (i >= 0 && args[i] && names_exe_link(args[i]))
        args[i] = (u64)program;
}

long identity_readlink_call(struct call *c) {
    const u64 *args = c->args + (c->number == SYS_readlinkat);
    if ((i32)args[2] <= 0 || !names_exe_link(args[0]))
        return call_generic(c);
    u64 length = min(strlen(program), (u32)args[2]);
    return guest_set(args[1], program, length) ? (long)length : -EFAULT;
}

// Threads take turns, so a runtime that sized itself for more CPUs would only spin. The process is
// not really pinned, and the scheduler stays free to move it.
static long get_affinity(struct call *c) {
    u64 cpus[128];
    long size = sys(sched_getaffinity, c->args[0], min((u32)c->args[1], sizeof cpus), cpus);
    if (failed(size))
        return size;
    u32 shown = tree->cpu;
    if (shown < size * 8 && (cpus[shown / 64] >> shown % 64 & 1)) {
        memset(cpus, 0, size);
        cpus[shown / 64] = 1UL << shown % 64;
    }
    return guest_set(c->args[2], cpus, size) ? size : -EFAULT;
}

long identity_cpu_call(struct call *c) {
    if (!chose_cpus && c->number == SYS_sched_getaffinity)
        return get_affinity(c);
    if (!chose_cpus && c->number == SYS_getcpu) {
        u32 cpu = tree->cpu, node = 0;
        bool stored = (!c->args[0] || guest_set(c->args[0], &cpu, sizeof cpu)) &&
                      (!c->args[1] || guest_set(c->args[1], &node, sizeof node));
        return stored ? 0 : -EFAULT;
    }
    long result = call_generic(c);
    chose_cpus |= c->number == SYS_sched_setaffinity && result == 0;
    return result;
}

// Runs a command as a strict container would: without userfaultfd, PAGEMAP_SCAN, user namespaces,
// ptrace and performance counters.
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGEMAP_SCAN_REQUEST 0xc0606610
#define USERFAULTFD_NEW_REQUEST 0xaa00

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define DENY(call, error) LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), FAIL(error)
#define DENY_IF(call, arg, test, value, error)                                                     \
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), LOAD(args[arg]),                    \
        BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1), FAIL(error)

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        DENY(SYS_userfaultfd, EPERM),
        DENY(SYS_ptrace, EPERM),
        DENY(SYS_perf_event_open, EPERM),
        DENY(SYS_clone3, ENOSYS), // a filter cannot see its flags
        DENY_IF(SYS_clone, 0, BPF_JSET, CLONE_NEWUSER, EPERM),
        DENY_IF(SYS_unshare, 0, BPF_JSET, CLONE_NEWUSER, EPERM),
        DENY_IF(SYS_ioctl, 1, BPF_JEQ, PAGEMAP_SCAN_REQUEST, ENOTTY),
        DENY_IF(SYS_ioctl, 1, BPF_JEQ, USERFAULTFD_NEW_REQUEST, EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (argc > 1 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execvp(argv[1], argv + 1);
    perror("deny");
    return 126;
}

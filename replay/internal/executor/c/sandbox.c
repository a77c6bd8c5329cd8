#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/resource.h>

#include "executor.h"

#define NOBODY 65534
#define ADDRESS_SPACE_END 0x7ffffffff000UL

// Where no other user exists, as in some containers, root stays root without its capabilities.
static long drop_privileges(void) {
    if (call(geteuid) == 0) {
        call(setgroups, 0, NULL);
        call(setresgid, NOBODY, NOBODY, NOBODY);
        call(setresuid, NOBODY, NOBODY, NOBODY);
    }
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    static const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3];
    long result = call(capset, &header, none);
    return is_error(result) ? result : call(prctl, PR_SET_NO_NEW_PRIVS, 1);
}

static void set_limit(int resource, uint64_t value) {
    call(setrlimit, resource, &((struct rlimit){value, value}));
}

static void close_inherited(void) {
    if (call(close_range, SHARED_FD + 1, ~0U, 0) == 0)
        return;
    // An old seccomp profile may refuse that. The filter keeps any that this misses out of use.
    for (int fd = SHARED_FD + 1; fd < 1024; fd++)
        call(close, fd);
}

// `c->value` is the limit on the user's processes.
long confine(const struct command *c) {
    // The kernel's stack and vDSO go, since the guest may need any address but the executor's.
    uint64_t end = ((uint64_t)_end + PAGE - 1) & -PAGE;
    call(munmap, 0, __ehdr_start);
    call(munmap, end, ADDRESS_SPACE_END - end);

    long result = drop_privileges();
    if (is_error(result))
        return result;
    set_limit(RLIMIT_CORE, 0);
    set_limit(RLIMIT_NPROC, c->value);
    call(prctl, PR_SET_PDEATHSIG, SIGKILL);
    close_inherited();
    struct sock_fprog filter = {c->length / sizeof(struct sock_filter),
                                (struct sock_filter *)(c + 1)};
    return call(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

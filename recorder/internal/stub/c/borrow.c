#include "borrow.h"

#include <sys/resource.h>

#define MOST_AT_ONCE 4

long borrow_descriptor(long number, u64 a, u64 b) {
    const u64 args[6] = {a, b};
    long fd = sys_with(number, args);
    struct rlimit limit;
    if (fd != -EMFILE || failed(sys(getrlimit, RLIMIT_NOFILE, &limit)))
        return fd;
    struct rlimit raised = {min(limit.rlim_cur + MOST_AT_ONCE, limit.rlim_max), limit.rlim_max};
    sys(setrlimit, RLIMIT_NOFILE, &raised);
    fd = sys_with(number, args);
    sys(setrlimit, RLIMIT_NOFILE, &limit);
    return fd;
}

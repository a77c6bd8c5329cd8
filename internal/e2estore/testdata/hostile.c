// A server whose routes go around the stub, as a guest that an intruder has taken over could. It
// touches only its own memory, and files in the folder that NOTES names.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../../../recorder/internal/stub/c/protocol.h"

#define SET_DISPATCH 59

static char *gadget; // a syscall instruction of the stub's own, and a return

static char *mapping(const char *name, const char *mode, size_t *size) {
    char line[512], *start = NULL, *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, name) && strstr(line, mode) && !start)
            *size = sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2 ? end - start : 0;
    fclose(maps);
    return start;
}

static long hidden(long number, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = 0;
    __asm__ volatile("sub $128, %%rsp; call *%[gadget]; add $128, %%rsp"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), [gadget] "b"(gadget)
                     : "rcx", "r11", "memory");
    return number;
}

// The stub patches a site once it has trapped a few times, and this one has never run.
static long at_fresh_site(long number) {
    __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
    return number;
}

static long flip_selector(void) {
    size_t size;
    volatile char *selector = mapping("reprise-stub", "", &size) + atol(getenv("SELECTOR"));
    *selector = 0;
    long result = at_fresh_site(SYS_getppid);
    *selector = 1;
    return result;
}

// The first process's ring follows what all of the recording's processes share.
static long scribble(long seed, int all) {
    size_t size;
    char *shared = mapping("reprise-rings", "rw-s", &size), *ring = shared + RINGS_OFFSET;
    srandom(seed);
    for (size_t at = 0; all && at < 1 << 20; at++) {
        ring[at] = random();
        if (seed % 2)
            shared[at] = random();
    }
    ((struct ring *)ring)->head += 1 << 30;
    // Any call that the stub sees would mend the ring's head before the supervisor has looked.
    hidden(SYS_nanosleep, (long)&(struct timespec){1, 0}, 0, 0, 0);
    return 0;
}

static long dial(long port) {
    struct sockaddr_in peer = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    long result = hidden(SYS_connect, fd, (long)&peer, sizeof peer, 0);
    close(fd);
    return result;
}

static long act(const char *route, long number) {
    char path[512];
    snprintf(path, sizeof path, "%s/%s", getenv("NOTES"), route);
    if (!strcmp(route, "mkdir"))
        return hidden(SYS_mkdir, (long)path, 0700, 0, 0);
    if (!strcmp(route, "open"))
        return close(hidden(SYS_openat, AT_FDCWD, (long)path, O_WRONLY | O_CREAT, 0600));
    if (!strcmp(route, "many"))
        return hidden(SYS_umask, 022, 0, 0, 0) + hidden(SYS_getuid, 0, 0, 0, 0);
    if (!strcmp(route, "connect"))
        return dial(number);
    if (!strcmp(route, "selector"))
        return flip_selector();
    if (!strcmp(route, "ask"))
        return prctl(SET_DISPATCH, 0, 0, 0, 0);
    if (!strcmp(route, "off"))
        return hidden(SYS_prctl, SET_DISPATCH, 0, 0, 0);
    if (!strcmp(route, "head") || !strcmp(route, "scribble"))
        return scribble(number, route[0] == 's');
    return 0;
}

static void quit(int signal) { _exit(signal - SIGTERM); }

int main(void) {
    size_t size = 0;
    char *text = mapping("reprise-stub", "r-xp", &size);
    signal(SIGTERM, quit);
    struct sockaddr_in own = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t length = sizeof own;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&own, length) || listen(listener, 16) ||
        getsockname(listener, (void *)&own, &length))
        return 1;
    printf("listening on 127.0.0.1:%d\n", ntohs(own.sin_port));
    fflush(stdout);
    for (int caller; (caller = accept(listener, NULL, NULL)) >= 0; close(caller)) {
        char request[4096] = {0}, route[32] = {0};
        long number = 0;
        if (read(caller, request, sizeof request - 1) <= 0)
            continue;
        // A replay has no stub, so an ordinary call must not look for it.
        if (sscanf(request, "POST /%31[a-z]/%ld", route, &number) >= 1 && !gadget)
            gadget = memmem(text, size, "\x0f\x05\xc3", 3);
        int failed = act(route, number) < 0;
        dprintf(caller, "HTTP/1.1 %d \r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
                failed ? 403 : 200);
    }
    return 1;
}

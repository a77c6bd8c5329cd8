// Programs whose course depends on a line of input, and that reach outside themselves.
#include "fixture.h"

#include <arpa/inet.h>

static char line[64];

static void read_line(void) { CHECK(read(0, line, sizeof line - 1) > 0); }

// Only the written bytes depend on the input, and no register does.
SCENARIO(echo) {
    read_line();
    CHECK(write(1, line, 16) == 16);
}

SCENARIO(branch) {
    read_line();
    syscall(line[0] % 2 ? SYS_getuid : SYS_getgid);
}

SCENARIO(spin_if_even) {
    read_line();
    while (*(volatile char *)line % 2 == 0)
        continue;
}

SCENARIO(crash_if_even) {
    read_line();
    char *page = line[0] % 2 ? line : NULL;
    syscall(SYS_getuid, *(volatile char *)page);
}

SCENARIO(hungry) {
    enum { SIZE = 160 << 20 };
    volatile char *memory = map(SIZE, READ_WRITE, MAP_PRIVATE, -1);
    for (long i = 0; i < SIZE; i += PAGE)
        memory[i] = 1;
    nap(1);
    // A limit that is enforced by looking from time to time needs the memory to stay in use.
    for (long i = 0; i < 4000L * SIZE / 8; i += PAGE)
        memory[i % SIZE]++;
    puts("fed");
}

// Creates a file and a folder, deletes "victim", and prints what a loopback port sends.
SCENARIO(meddle) {
    CHECK(dprintf(creat("created", 0600), "text") == 4);
    CHECK(!mkdir("folder", 0700) && !unlink("victim"));
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(atoi(arguments[2]))};
    peer.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!connect(fd, (struct sockaddr *)&peer, sizeof peer));
    CHECK(read(fd, line, sizeof line - 1) > 0);
    puts(line);
}

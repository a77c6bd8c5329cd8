/* Reads the clock counter in functions that are reached in every way but a
 * direct call, and makes system calls with one thread and with two. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READ_COUNTER() __asm__ volatile("rdtsc" ::: "rax", "rdx")

/* Room for a test to put trampolines. */
__asm__(".pushsection .text\n"
        "trampolines: .fill 65536, 1, 0xcc\n"
        ".popsection");

static int sockets[2];

__attribute__((constructor)) static void own_constructor(void) { READ_COUNTER(); }

__attribute__((destructor)) static void own_destructor(void) { READ_COUNTER(); }

static void own_in_table(void) { READ_COUNTER(); }

static void (*volatile table[])(void) = {own_in_table};

static void *own_thread(void *unused) {
    char byte;
    READ_COUNTER();
    while (recv(sockets[1], &byte, 1, 0) == 1) {
        byte++;
        if (send(sockets[1], &byte, 1, 0) != 1)
            abort();
    }
    return unused;
}

__attribute__((noinline)) static void own_switch(int n) {
    switch (n) {
    case 0:
        puts("zero");
        break;
    case 1:
        printf("%d\n", syscall(SYS_getpid) == getpid());
        break;
    case 2:
        table[0]();
        break;
    case 3:
        READ_COUNTER();
        putchar('3');
        break;
    case 4:
        usleep(1);
        READ_COUNTER();
        break;
    case 5:
        fflush(stdout);
        break;
    }
}

int main(int argc, char **argv) {
    pthread_t thread;
    char byte = 'a';
    (void)argv;
    READ_COUNTER();
    for (int n = 0; n < 5 + argc; n++)
        own_switch(n);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
        pthread_create(&thread, NULL, own_thread, NULL))
        return 1;
    for (int n = 0; n < 10; n++) {
        if (write(sockets[0], &byte, 1) != 1 || read(sockets[0], &byte, 1) != 1)
            return 1;
        putchar(byte);
    }
    close(sockets[0]);
    return pthread_join(thread, NULL);
}

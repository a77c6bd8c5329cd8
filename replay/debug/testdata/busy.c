// Spins in generated code, which only a jump can interrupt. Its registers repeat, and its count
// does not.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

static volatile long state[2]; // whether to stop, and the laps

static void expire(int signal) { state[0] = signal; }

int main(void) {
    static const unsigned char loop[] = {0x48, 0xff, 0x47, 0x08, 0x48, 0x83,
                                         0x3f, 0x00, 0x74, 0xf6, 0xc3};
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    signal(SIGVTALRM, expire);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
    ((void (*)(volatile long *))code)(state);
    printf("%ld\n", state[1]);
}

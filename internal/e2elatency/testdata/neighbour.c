// Takes all the CPU that it can get, for two minutes at most.
#include <sys/prctl.h>
#include <unistd.h>

int main(void) {
    prctl(PR_SET_NAME, "noisy-neighbour");
    alarm(120);
    for (;;)
        continue;
}

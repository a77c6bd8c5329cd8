/* Each function own_NAME has one loop, of LAPS iterations. */
#include <stdio.h>

#define LAPS 1000
#define OWN __attribute__((noipa)) static

static unsigned values[LAPS];

OWN unsigned long own_poll(volatile int *flag, int step) {
    unsigned long n = 0;
    while (!(*flag / LAPS)) {
        *flag += step;
        n++;
    }
    return n;
}

OWN unsigned long own_sum(const unsigned *from, const unsigned *to) {
    unsigned long sum = 0;
    do
        sum += *from++;
    while (from != to);
    return sum * 1000003;
}

OWN void own_arms(unsigned *to, unsigned count, unsigned x) {
    for (unsigned i = 0; i < count; i++)
        if (x & 1)
            to[i] = x = 3 * x + 1;
        else
            x = x / 2 + i;
}

OWN unsigned long wait_for(volatile int *flag) {
    unsigned long n = 0;
    while (!*flag)
        n++;
    return n;
}

int main(void) {
    int flag = 0;
    own_arms(values, LAPS, 27);
    printf("%lu\n", own_sum(values, values + LAPS));
    printf("%lu\n", own_poll(&flag, 1));
    printf("%lu\n", wait_for(&flag));
}

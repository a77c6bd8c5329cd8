// A second thread writes past the end of an array, by chance, and the first dies of it much later.
#include <pthread.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

static long balance = 100;
static struct {
    long slots[8];
    long *balance;
    unsigned char secret;
} account = {.balance = &balance};

static void *fill(void *count) {
    for (long i = 0; i < (long)count; i++)
        account.slots[i] = 2 * account.secret + 1; // overruns
    return NULL;
}

int main(void) {
    pthread_t thread;
    getrandom(&account.secret, 1, 0); // draws
    pthread_create(&thread, NULL, fill, (void *)9L);
    pthread_join(thread, NULL);
    printf("secret %d\n", account.secret);
    fflush(stdout);
    for (volatile long i = 0; i < 20000000; i++)
        continue;
    return *account.balance; // dies
}

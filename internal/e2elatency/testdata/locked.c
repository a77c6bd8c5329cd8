// One thread writes to a full pipe with its log's lock held, and the main thread has to log.
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static int log_pipe[2];
static char text[1 << 20], drained[1 << 20];

static void *flush_log(void *unused) {
    pthread_mutex_lock(&log_lock);
    if (write(log_pipe[1], text, sizeof text) < 0)
        _exit(1);
    pthread_mutex_unlock(&log_lock);
    return unused;
}

static void *read_log(void *unused) {
    sleep(1);
    while (read(log_pipe[0], drained, sizeof drained) > 0)
        continue;
    return unused;
}

static void write_log(void) {
    pthread_mutex_lock(&log_lock);
    pthread_mutex_unlock(&log_lock);
}

int main(void) {
    pthread_t thread;
    if (pipe(log_pipe) || pthread_create(&thread, NULL, flush_log, NULL) ||
        read(log_pipe[0], drained, 1) != 1 || pthread_create(&thread, NULL, read_log, NULL))
        return 1;
    write_log();
    return 0;
}

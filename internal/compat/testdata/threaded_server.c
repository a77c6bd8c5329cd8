// An HTTP server with a thread per connection.
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_REQUEST = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned count, digest;

static uint32_t crc32(const char *text) {
    uint32_t crc = ~0u;
    for (; *text; text++) {
        crc ^= (unsigned char)*text;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
    }
    return ~crc;
}

// The caller holds the lock.
static void report(const char *state) {
    dprintf(STDOUT_FILENO, "%d %s %u digest %08x\n", getpid(), state, count, digest);
}

static void tally(const char *body) {
    pthread_mutex_lock(&lock);
    digest += crc32(body);
    if (++count % 100 == 0)
        report("served");
    pthread_mutex_unlock(&lock);
}

static bool read_request(FILE *connection, char body[MAX_REQUEST]) {
    size_t length = 0;
    for (char line[256]; fgets(line, sizeof line, connection);) {
        sscanf(line, "Content-Length: %zu", &length);
        if (strcmp(line, "\r\n") == 0 && length < MAX_REQUEST) {
            body[length] = '\0';
            return fread(body, 1, length, connection) == length;
        }
    }
    return false;
}

static void respond(int fd, const char *request) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char body[MAX_REQUEST + 64], response[sizeof body + 64];
    int length = snprintf(body, sizeof body, "{\"echo\":%s,\"time\":%ld.%09ld}", request,
                          (long)now.tv_sec, now.tv_nsec);
    tally(body);
    length = snprintf(response, sizeof response, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s",
                      length, body);
    if (write(fd, response, length) != length)
        err(1, "write");
}

static void *serve(void *connection) {
    for (char request[MAX_REQUEST]; read_request(connection, request);)
        respond(fileno(connection), request);
    fclose(connection);
    return NULL;
}

static void start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) || pthread_detach(thread))
        errx(1, "cannot start a thread");
}

static void *accept_all(void *listener) {
    for (;;) {
        int fd = accept(*(int *)listener, NULL, NULL);
        FILE *connection = fd < 0 ? NULL : fdopen(fd, "r");
        if (!connection)
            err(1, "accept");
        start_thread(serve, connection);
    }
    return NULL;
}

int main(void) {
    sigset_t terminate;
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &terminate, NULL);

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        err(1, "listen");
    dprintf(STDOUT_FILENO, "listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    start_thread(accept_all, &listener);

    int received;
    sigwait(&terminate, &received);
    pthread_mutex_lock(&lock);
    report("finished");
    _exit(0); // exit would wait for the streams that threads are reading
}

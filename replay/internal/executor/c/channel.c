#include <sys/socket.h>

#include "executor.h"

static _Alignas(64) uint8_t buffer[2 * MAX_DATA];
static size_t start, end; // of what is unread
static int descriptor = -1;

static noreturn void quit(void) {
    for (;;)
        call(exit_group, 0);
}

static void fill(size_t wanted) {
    if (end - start >= wanted)
        return;
    memcpy(buffer, buffer + start, end - start); // upwards, byte by byte, so it may overlap
    end -= start;
    start = 0;
    while (end < wanted) {
        struct iovec room = {buffer + end, sizeof buffer - end};
        struct {
            struct cmsghdr header;
            int fd;
        } control = {0};
        struct msghdr message = {.msg_iov = &room,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        long n = call(recvmsg, CHANNEL_FD, &message);
        if (n <= 0)
            quit();
        if (control.header.cmsg_type == SCM_RIGHTS)
            descriptor = control.fd;
        end += n;
    }
}

const struct command *next_command(void) {
    fill(sizeof(struct command));
    size_t size =
        sizeof(struct command) + ((((struct command *)(buffer + start))->length + 7) & ~7UL);
    fill(size);
    start += size;
    return (struct command *)(buffer + start - size);
}

int take_descriptor(void) {
    int fd = descriptor;
    descriptor = -1;
    return fd;
}

static void send_all(const void *data, size_t size) {
    for (long n; size > 0; data = (const uint8_t *)data + n, size -= n)
        if ((n = call(write, CHANNEL_FD, data, size)) <= 0)
            quit();
}

// What is fetched waits for the next report of another kind, so that an answer is one write.
void report(enum report_kind kind, uint64_t value, const void *data, uint32_t length) {
    static uint8_t held[2 * sizeof(struct report) + (64 << 10)];
    static size_t size;
    memcpy(held + size, &(struct report){kind, length, value}, sizeof(struct report));
    size += sizeof(struct report);
    if (size + length + sizeof(struct report) <= sizeof held) {
        memcpy(held + size, data, length);
        size += length;
        if (kind == REPORT_FETCHED)
            return;
        length = 0;
    }
    send_all(held, size);
    send_all(data, length);
    size = 0;
}

void fail(enum report_kind kind, uint64_t value, const struct command *c) {
    struct failure f;
    f.command = *c;
    f.fault = fault_address;
    memcpy(f.registers, registers, sizeof registers);
    report(kind, value, &f, sizeof f);
    quit();
}

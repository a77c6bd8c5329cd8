#include "link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "borrow.h"
#include "lease.h"
#include "log.h"
#include "ring.h"

#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)
// A launcher cannot see the heartbeat yet.
#define JOIN_PATIENCE (2 * SECOND)

union control {
    struct cmsghdr header;
    u8 room[CMSG_SPACE(2 * sizeof(int))];
};

// The heartbeat at which the supervisor last failed to answer. While it stays there, each further
// wait would only hold the guest up.
static u64 silent_at = UINT64_MAX;

static bool connect_to(int socket, const u8 name[sizeof tree->address]) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + (name[0] != '/'), name, sizeof tree->address);
    u64 length = offsetof(struct sockaddr_un, sun_path) + 1 + sizeof tree->address;
    return !failed(sys(connect, socket, &address, length));
}

static bool send_request(int socket, struct request *request, int fd) {
    struct iovec body = {request, sizeof *request};
    union control control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (fd != NO_FD) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof fd);
    }
    return !failed(sys(sendmsg, socket, &message, MSG_NOSIGNAL));
}

static bool await_reply(int socket) {
    struct pollfd readable = {.fd = socket, .events = POLLIN};
    for (struct patience p = {0}; sys(poll, &readable, 1, PATIENCE_STEP / MILLISECOND) <= 0;) {
        lease_renew();
        if (!patience_lasts(&p)) {
            silent_at = p.heartbeat;
            return false;
        }
    }
    return true;
}

static bool receive_reply(int socket, struct reply *reply, int received[2]) {
    struct iovec body = {reply, sizeof *reply};
    union control control = {0};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (received) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    long size = sys(recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    if (received && control.header.cmsg_len > CMSG_LEN(0))
        memcpy(received, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    return size == sizeof *reply;
}

void link_ask(struct request *request, int fd, struct reply *reply, int received[2]) {
    bool answered = false;
    enum gap_reason refusal = GAP_NO_ANSWER;
    if (!confined && !load(&tree->closed) && load(&tree->heartbeat) != silent_at) {
        long socket = borrow_descriptor(SYS_socket, AF_UNIX, SOCKET_TYPE);
        refusal = socket == -EMFILE ? GAP_NO_DESCRIPTOR : refusal;
        if (!failed(socket)) {
            memcpy(request->secret, tree->secret, sizeof request->secret);
            answered = connect_to(socket, tree->address) && send_request(socket, request, fd) &&
                       await_reply(socket) && receive_reply(socket, reply, received);
            sys(close, socket);
        }
    }
    if (!answered)
        *reply = (struct reply){.refusal = refusal};
}

bool link_join(int received[2]) {
    struct pollfd link = {.fd = sys(socket, AF_UNIX, SOCKET_TYPE), .events = POLLIN};
    struct reply reply;
    bool answered = connect_to(link.fd, (u8[sizeof tree->address]){SANDBOX_SOCKET}) &&
                    send_request(link.fd, &(struct request){.kind = REQUEST_JOIN}, NO_FD) &&
                    sys(poll, &link, 1, JOIN_PATIENCE / MILLISECOND) > 0 &&
                    receive_reply(link.fd, &reply, received);
    sys(close, link.fd);
    return answered && received[TREE_FD] != NO_FD;
}

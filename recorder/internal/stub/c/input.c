#include "input.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fds.h"
#include "kept.h"
#include "log.h"
#include "ring.h"
#include "sockets.h"
#include "unchanged.h"

FAST_PATH void input_begin(struct input *in, const struct call *c) {
    u64 room = UINT64_MAX, flags = 0;
    *in = (struct input){.fd = c->args[0], .offset = -1};
    switch (c->number) {
    case SYS_pread64:
        in->offset = c->args[3];
        // fall through
    case SYS_read:
        room = c->args[2];
        break;
    case SYS_preadv:
    case SYS_preadv2:
        in->offset = c->args[3];
        break;
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        flags = c->args[c->number == SYS_recvmsg ? 2 : 3];
        break;
    case SYS_readv:
        break;
    default:
        return;
    }
    struct process *p = c->thread->process;
    if (flags & (MSG_PEEK | MSG_ERRQUEUE))
        return;
    // A gap may be over by the time that a socket has something to give.
    if (fd_is_socket(p, in->fd)) {
        in->kind = INPUT_SOCKET;
    } else if (logging && room >= MIN_BULK && fd_is_plain_file(p, in->fd)) {
        in->kind = INPUT_FILE;
        in->positioned = in->offset >= 0;
        if (!in->positioned)
            in->offset = sys(lseek, in->fd, 0, SEEK_CUR);
    }
}

static u64 mount_of(int fd, const char *path) {
    struct statx st;
    long result = sys(statx, fd, path, AT_EMPTY_PATH, STATX_MNT_ID, &st);
    return !failed(result) && (st.stx_mask & STATX_MNT_ID) ? st.stx_mnt_id : 0;
}

// Secrets and volumes are on other mounts.
static bool is_of_image(int fd, const struct stat *st) {
    static u64 root;
    if (tree->address[0] != '/' || !S_ISREG(st->st_mode) || !(st->st_mode & S_IROTH))
        return false;
    if (!root)
        root = mount_of(AT_FDCWD, "/");
    return root && mount_of(fd, "") == root;
}

static void find_file(struct input *in, long size) {
    struct stat st;
    if (failed(in->offset) || failed(sys(fstat, in->fd, &st)))
        return;
    // Another process may have the same open file, and have moved its position.
    if (!in->positioned && sys(lseek, in->fd, 0, SEEK_CUR) != in->offset + size)
        return;
    if ((in->kept = kept_find(&st)))
        in->kind = INPUT_KEPT;
    else if (in->offset + size <= st.st_size && (in->digest = unchanged_digest(in->fd, &st, size)))
        in->kind = INPUT_UNCHANGED;
    else if (is_of_image(in->fd, &st))
        in->kind = INPUT_IMAGE;
    in->changed = st.st_ctim.tv_sec * SECOND + st.st_ctim.tv_nsec;
}

FAST_PATH void input_end(struct input *in, long result) {
    if (in->kind == INPUT_SOCKET && (result == 0 || sockets_is_hang_up(result)))
        sockets_note(RECORD_HUNG_UP, in->fd, 0);
    else if (in->kind == INPUT_FILE && result >= (long)MIN_BULK)
        find_file(in, result);
}

FAST_PATH void input_log(struct input *in, struct range buffer) {
    if (in->kind == INPUT_SOCKET)
        sockets_log_received(in->fd, buffer);
    else if (in->kind == INPUT_KEPT)
        kept_log_read(in->kept, in->fd, in->offset, buffer);
    else if (in->kind == INPUT_UNCHANGED)
        log_effect_with(RECORD_COPY_FILE, buffer, in->offset, 0, in->digest, DIGEST_SIZE);
    else if (in->kind == INPUT_IMAGE)
        log_image_read(buffer, in->changed);
    else
        log_write(buffer.start, size_of(buffer));
    in->offset += size_of(buffer);
}

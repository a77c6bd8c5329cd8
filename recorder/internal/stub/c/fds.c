#include "fds.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "content.h"
#include "guest.h"
#include "partners.h"
#include "sockets.h"

// An entry of process.fds is a stream, a class and two flags.
#define STREAM 0x07
#define CLASS 0x38
#define SOCKET 0x40
#define WROTE_BULK 0x80
enum fd_class {
    UNKNOWN = 0 << 3,
    // It may block, whatever its flags are now: they belong to an open file that others may have.
    SHARED = 1 << 3,
    // This process made it, and has it under no other number.
    BLOCKING = 2 << 3,
    NONBLOCKING = 3 << 3,
    PLAIN_FILE = 4 << 3,  // waits only for the disk
    MAPPED_FILE = 5 << 3, // by this process or another
};

static u8 entry(const struct process *p, u32 fd) { return fd < TRACKED_FDS ? p->fds[fd] : 0; }

static void set_entry(struct process *p, u32 fd, u8 value) {
    if (fd >= TRACKED_FDS)
        return;
    p->fds[fd] = value;
    p->fd_limit = max(p->fd_limit, fd + 1);
}

static void reclassify(struct process *p, enum fd_class from, enum fd_class to) {
    for (u32 fd = 0; fd < p->fd_limit; fd++)
        if ((p->fds[fd] & CLASS) == from)
            p->fds[fd] = (p->fds[fd] & ~CLASS) | to;
}

u32 fd_known_stream(const struct process *p, u32 fd) { return entry(p, fd) & STREAM; }

void fds_set_stream(struct process *p, u32 fd, enum stream stream) { set_entry(p, fd, stream); }

// This finds a stream behind a symbolic link, or one that another process has sent.
static u32 stream_of_file(const struct process *p, const struct stat *st) {
    for (u32 i = 0; i < STREAMS; i++)
        if (same_file(p->outputs.file[i], file_id_of(st)))
            return i + 1;
    return 0;
}

static u8 classify(struct process *p, u32 fd) {
    struct stat st;
    if (confined || failed(sys(fstat, fd, &st)))
        return UNKNOWN;
    enum fd_class found = SHARED;
    if (S_ISDIR(st.st_mode) || S_ISBLK(st.st_mode) || S_ISREG(st.st_mode))
        found = content_maps_file(&st) || partners_map(file_id_of(&st)) ? MAPPED_FILE : PLAIN_FILE;
    u8 value = (fd_known_stream(p, fd) ?: stream_of_file(p, &st)) | found |
               (S_ISSOCK(st.st_mode) ? SOCKET : 0);
    set_entry(p, fd, value);
    return value;
}

static FAST_PATH u8 classified(struct process *p, u32 fd) {
    return likely((entry(p, fd) & CLASS) != UNKNOWN) ? entry(p, fd) : classify(p, fd);
}

static FAST_PATH enum fd_class class_of(struct process *p, u32 fd) {
    return classified(p, fd) & CLASS;
}

FAST_PATH bool fd_is_socket(struct process *p, u32 fd) {
    return (classified(p, fd) & (SOCKET | STREAM)) == SOCKET;
}

bool fd_is_plain_file(struct process *p, u32 fd) { return class_of(p, fd) == PLAIN_FILE; }

FAST_PATH bool fd_writes_bulk(struct process *p, u32 fd, bool now) {
    if ((classified(p, fd) & (CLASS | STREAM)) != PLAIN_FILE)
        return false;
    if (now)
        set_entry(p, fd, entry(p, fd) | WROTE_BULK);
    return entry(p, fd) & WROTE_BULK;
}

bool fd_may_block(struct process *p, u32 fd) { return class_of(p, fd) <= BLOCKING; }

FAST_PATH u32 fd_stream(struct process *p, u32 fd) {
    class_of(p, fd);
    return fd_known_stream(p, fd);
}

u32 fds_selectable(u32 count) {
    static u32 table_size = FD_SETSIZE; // the kernel's table only grows
    if (count <= table_size)
        return count;
    char status[1024] = {0};
    long fd = sys(open, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    sys(read, fd, status, sizeof status - 1);
    sys(close, fd);
    for (const char *s = status, *size; *s; s++)
        if ((size = after_prefix(s, "\nFDSize:\t")))
            return min(count, table_size = max(table_size, parse_number(&size, 10)));
    return count;
}

void fds_recheck_files(void) { reclassify(&own_process, PLAIN_FILE, UNKNOWN); }

void fds_share_all(struct process *p) {
    reclassify(p, BLOCKING, SHARED);
    reclassify(p, NONBLOCKING, SHARED);
    reclassify(p, PLAIN_FILE, UNKNOWN);
}

bool fds_change_mapping(const struct call *c) {
    bool copies = c->number == SYS_sendfile || c->number == SYS_copy_file_range;
    return copies &&
           class_of(c->thread->process, c->args[c->number == SYS_sendfile ? 0 : 2]) == MAPPED_FILE;
}

static bool is_own(const struct process *p, u32 fd) {
    u8 value = entry(p, fd) & ~SOCKET;
    return value == BLOCKING || value == NONBLOCKING;
}

static void set_own_class(struct process *p, u32 fd, enum fd_class class) {
    if (is_own(p, fd))
        set_entry(p, fd, (entry(p, fd) & SOCKET) | class);
}

static void set_blocking(struct process *p, u32 fd, bool blocking) {
    set_own_class(p, fd, blocking ? BLOCKING : NONBLOCKING);
}

// A vfork child shares its parent's log, and not its descriptors.
static bool is_logged_socket(const struct process *p, u32 fd) {
    return (entry(p, fd) & SOCKET) && p == &own_process;
}

static FAST_PATH void track_close(struct process *p, u32 fd) {
    if (is_logged_socket(p, fd)) {
        sockets_note(RECORD_CLOSED, fd, 0);
        sockets_reset(fd);
    }
    set_entry(p, fd, 0);
}

static void track_copy(struct process *p, u32 fd, u32 copy) {
    if (copy == fd)
        return;
    track_close(p, copy);
    set_own_class(p, fd, SHARED);
    set_entry(p, copy, entry(p, fd));
    if (is_logged_socket(p, fd))
        sockets_note(RECORD_DUPLICATED, fd, copy);
}

// Descriptors can be sent only along with control data.
static void track_message(struct process *p, u64 address) {
    struct msghdr m;
    if (guest_read(&m, address, sizeof m) && m.msg_controllen)
        fds_share_all(p);
}

// Returns the stream that a path such as /dev/stdout leads to. Both may be the same file.
static u32 stream_of_path(const struct process *p, u64 address) {
    char path[32];
    if (!guest_read_string(path, address, sizeof path))
        return 0;
    if (equal(path, "/dev/stdout") || equal(path, "/dev/stderr"))
        return fd_known_stream(p, equal(path, "/dev/stdout") ? STDOUT_FILENO : STDERR_FILENO);
    const char *number = after_prefix(path, "/dev/fd/") ?: after_prefix(path, "/proc/self/fd/");
    if (!number)
        return 0;
    u32 fd = parse_number(&number, 10);
    return *number ? 0 : fd_known_stream(p, fd);
}

static void track_change(struct process *p, u32 fd, struct range bytes) {
    struct stat st;
    if (class_of(p, fd) == MAPPED_FILE && sys(fstat, fd, &st) == 0)
        content_file_changed(&st, bytes);
}

static struct range from(u64 offset) { return (struct range){offset, UINT64_MAX}; }

static void track_open(struct process *p, u32 fd, u64 path, u32 flags) {
    set_entry(p, fd, (flags & O_ACCMODE) == O_RDONLY ? 0 : stream_of_path(p, path));
    if (flags & O_TRUNC)
        track_change(p, fd, from(0));
}

// `offset` is where the write began, or negative for the descriptor's position.
static FAST_PATH void track_write(struct process *p, u32 fd, long offset, u64 size) {
    if (!size || likely(class_of(p, fd) != MAPPED_FILE))
        return;
    if (offset < 0)
        offset = sys(lseek, fd, 0, SEEK_CUR) - size;
    else if (sys(fcntl, fd, F_GETFL) & O_APPEND) // which overrides the offset
        return track_change(p, fd, from(0));
    track_change(p, fd, (struct range){offset, offset + size});
}

static void track_truncate(u64 path, u64 size) {
    struct stat st;
    if (sys(stat, path, &st) == 0)
        content_file_changed(&st, from(size));
}

FAST_PATH void fds_track(struct call *c, long result) {
    struct process *p = c->thread->process;
    const u64 *a = c->args;
    u32 fd = a[0], value;
    if (c->number == SYS_close) // the descriptor is gone even after an error
        track_close(p, fd);
    if (failed(result))
        return;

    switch (c->number) {
    case SYS_close_range:
        for (; !(a[2] & CLOSE_RANGE_CLOEXEC) && fd <= (u32)a[1] && fd < p->fd_limit; fd++)
            track_close(p, fd);
        break;
    case SYS_fcntl:
        if ((u32)a[1] == F_SETFL)
            set_blocking(p, fd, !(a[2] & O_NONBLOCK));
        else if ((u32)a[1] == F_DUPFD || (u32)a[1] == F_DUPFD_CLOEXEC)
            track_copy(p, fd, result);
        break;
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
        track_copy(p, fd, result);
        break;
    case SYS_ioctl:
        if ((u32)a[1] == FIONBIO && guest_read(&value, a[2], sizeof value))
            set_blocking(p, fd, !value);
        break;
    case SYS_socket:
    case SYS_accept4:
        set_entry(
            p, result,
            SOCKET | (a[c->number == SYS_socket ? 1 : 3] & SOCK_NONBLOCK ? NONBLOCKING : BLOCKING));
        break;
    case SYS_accept:
        set_entry(p, result, SOCKET | BLOCKING);
        break;
    case SYS_eventfd2:
        set_entry(p, result, (a[1] & O_NONBLOCK) ? NONBLOCKING : BLOCKING);
        break;
    case SYS_sendmsg:
        track_message(p, a[1]);
        break;
    case SYS_open:
        track_open(p, result, a[0], a[1]);
        break;
    case SYS_creat:
        track_open(p, result, a[0], O_WRONLY | O_TRUNC);
        break;
    case SYS_openat2:
        if (guest_read(&value, a[2], sizeof value))
            track_open(p, result, a[1], value);
        break;
    case SYS_openat:
        track_open(p, result, a[1], a[2]);
        break;
    case SYS_write:
    case SYS_writev:
    case SYS_sendfile:
        track_write(p, fd, -1, result);
        break;
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
        track_write(p, fd, a[3], result);
        break;
    case SYS_copy_file_range:
    case SYS_splice:
        track_change(p, a[2], from(0));
        break;
    case SYS_ftruncate:
        track_change(p, fd, from(a[1]));
        break;
    case SYS_truncate:
        track_truncate(a[0], a[1]);
        break;
    case SYS_fallocate:
        track_change(p, fd, from(a[2]));
        break;
    }
}

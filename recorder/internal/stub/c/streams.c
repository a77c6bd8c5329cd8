#include "streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fds.h"
#include "log.h"
#include "regions.h"
#include "ring.h"

#define DEV_NULL 0x103
#define MAX_VARIABLE (4 * KIB)

// Guests open /dev/null for reasons of their own, so that one is not known by its file.
static struct file_id file_of(int fd) {
    struct stat st;
    if (failed(sys(fstat, fd, &st)) || (S_ISCHR(st.st_mode) && st.st_rdev == DEV_NULL))
        return (struct file_id){0};
    return file_id_of(&st);
}

static void declare(struct process *p, int fd, enum stream stream) {
    p->outputs.file[stream - 1] = file_of(fd);
    fds_set_stream(p, fd, stream);
}

void streams_import(struct process *p) {
    if (!ring->inherits) {
        declare(p, STDOUT_FILENO, STREAM_STDOUT);
        declare(p, STDERR_FILENO, STREAM_STDERR);
        return;
    }
    p->outputs = ring->outputs;
    for (u32 i = 0; i < min(ring->streams, MAX_STREAM_FDS); i++)
        if (ring->stream[i].stream <= STREAMS)
            fds_set_stream(p, ring->stream[i].fd, ring->stream[i].stream);
}

void streams_find_again(struct process *p) {
    for (u32 fd = 0; fd < p->fd_limit; fd++)
        if (fd_known_stream(p, fd))
            p->outputs.file[fd_known_stream(p, fd) - 1] = file_of(fd);
}

void streams_export(const struct process *p, struct ring *to) {
    u32 count = 0;
    for (u32 fd = 0; fd < p->fd_limit && count < MAX_STREAM_FDS; fd++)
        if (fd_known_stream(p, fd) && sys(fcntl, fd, F_GETFD) == 0)
            to->stream[count++] = (struct stream_fd){fd, fd_known_stream(p, fd)};
    to->streams = count;
    to->outputs = p->outputs;
    to->inherits = true;
}

void streams_notice_call(struct process *p, char **envp) {
    if (p->outputs.call || !find_variable(envp, "Http_Method="))
        return;
    p->outputs.call = own_log();
    // A reply that goes to the recorded command's stdout has to be replayed there too.
    bool has_root = tree->slot[ROOT_SLOT].log;
    enum stream reply =
        has_root && fd_stream(p, STDOUT_FILENO) == STREAM_STDOUT ? STREAM_STDOUT : STREAM_REPLY;
    struct file_id replied = file_of(STDOUT_FILENO);
    for (u32 i = 0; i < STREAMS; i++)
        if (same_file(p->outputs.file[i], replied))
            p->outputs.file[i] = (struct file_id){0};
    declare(p, STDOUT_FILENO, reply);
    if (replied.inode && same_file(replied, file_of(STDERR_FILENO)))
        declare(p, STDERR_FILENO, reply);
    else if (!fd_stream(p, STDERR_FILENO))
        declare(p, STDERR_FILENO, STREAM_CALL_STDERR);

    for (; *envp; envp++)
        if (after_prefix(*envp, "Http_"))
            log_effect_with(RECORD_VARIABLE, (struct range){0}, 0, 0, *envp,
                            min(strlen(*envp), MAX_VARIABLE));
    log_effect(RECORD_COMMANDED, (struct range){0}, 0, reply);
}

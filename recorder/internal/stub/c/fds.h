// What the stub remembers of each descriptor: whether it can block, whether it is a socket or leads
// to a stream, and whether its file is mapped.
#pragma once

#include "call.h"
#include "protocol.h"

bool fd_may_block(struct process *p, u32 fd);
// A socket that is a stream does not count.
bool fd_is_socket(struct process *p, u32 fd);
bool fd_is_plain_file(struct process *p, u32 fd);
// Whether it is a plain file that has had a bulk write, of which this may be the first.
bool fd_writes_bulk(struct process *p, u32 fd, bool now);
// These return an enum stream, or 0. The second makes no system call to find out.
u32 fd_stream(struct process *p, u32 fd);
u32 fd_known_stream(const struct process *p, u32 fd);
void fds_set_stream(struct process *p, u32 fd, enum stream stream);

// How many of `count` descriptors select looks at. Some programs pass their limit with a small set.
u32 fds_selectable(u32 count);

// Follows a finished call.
void fds_track(struct call *c, long result);
// A file has just been mapped, and any descriptor might lead to it.
void fds_recheck_files(void);

// Another process is about to get the descriptors.
void fds_share_all(struct process *p);
// Whether a call that may wait writes a mapped file, which no other thread may see half done.
bool fds_change_mapping(const struct call *c);

// What the stub remembers of each descriptor: whether it can block, whether it is a socket or leads
// to the recorded command's output, and whether its file is mapped.
#pragma once

#include "call.h"
#include "protocol.h"

bool fd_may_block(struct process *p, u32 fd);
// A socket that is the recorded command's output does not count.
bool fd_is_socket(struct process *p, u32 fd);
bool fd_is_plain_file(struct process *p, u32 fd);
// Whether it is a plain file that has had a bulk write, of which this may be the first.
bool fd_writes_bulk(struct process *p, u32 fd, bool now);
// Returns 1 for the recorded command's stdout, 2 for its stderr, and otherwise 0.
u32 fd_stream(struct process *p, u32 fd);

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

// The streams pass to the next program through its ring.
void fds_export(const struct process *p, struct ring *to);
void fds_import(struct process *p, const struct ring *from);

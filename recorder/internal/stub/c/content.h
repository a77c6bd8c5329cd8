// Logs what a mapping holds, where its source in the recording does not say: shared memory, and
// files that are written while they are mapped.
#pragma once

#include "regions.h"

// Logs a part of r, whatever its protection. A hidden region is logged when it becomes readable.
void content_log(const struct region *r, struct range part);
// Logs all of a shared region that existed elsewhere before, and for which a replay has zeros.
void content_log_inherited(const struct region *r);
// Logs all of a new shared region, whose file is open at fd.
void content_log_new(const struct region *r, int fd);
// A private page shows what is stored through a shared mapping of its file, until it is written.
// This makes a replay's do so too. It has to follow any change to the mappings of r's file, and any
// logging of their content; with NULL it covers all files.
void content_link_views(const struct region *r);
// Lets a replay forget the shared memory that has no mapping outside the range.
void content_before_unmap(struct range range);

// Returns the greatest size that a file has had while it was mapped.
u64 content_greatest_size(const struct stat *st);
bool content_maps_file(const struct stat *st);
// The guest has changed these bytes of a file that it has mapped.
void content_file_changed(const struct stat *st, struct range bytes);

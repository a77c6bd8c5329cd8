// Which processes map the same things shared. Each lists its own in its slot.
#pragma once

#include "regions.h"

void partners_publish(void);
// Whether another process maps the file shared, and whether one may write it through that mapping.
bool partners_map(struct file_id file);
bool partners_write(struct file_id file);

// Tells those who map the file that it may have changed.
void partners_notify(struct file_id file);
void notices_add(u64 *notices, struct file_id file);
// Whether a slot's notices may be about the file.
bool notices_concern(u64 notices, struct file_id file);

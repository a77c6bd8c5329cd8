// Requests to the supervisor, over a connection that lasts for one of them.
#pragma once

#include "base.h"
#include "protocol.h"

#define NO_FD (-1)

// Sends the request, with fd unless that is NO_FD. Up to two descriptors of the answer are stored
// in received. If no answer comes in time, the reply is a refusal.
void link_ask(struct request *request, int fd, struct reply *reply, int received[2]);
// Asks a container's supervisor for the descriptors of a launch. It needs no tree.
bool link_join(int received[2]);

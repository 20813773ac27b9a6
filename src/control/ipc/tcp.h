/* The listening end of TCP. */
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include "base/error.h"

/* "[HOST:]PORT", where the host is the loopback's unless it is given. */
struct error *tcp_resolve(const char *address, struct sockaddr_storage *ret);
bool tcp_is_loopback(const struct sockaddr_storage *address);
/* A socket that does not block, or a negative errno. */
int tcp_listen(const struct sockaddr_storage *address);

/* Who owns the other end of a connection. False if that is not on this machine, or has closed. */
bool tcp_find_peer(int fd, uid_t *ret);

/* Listens for TCP connections, and finds out which local user has made one. */
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include "base/error.h"

/* Parses and resolves "[HOST:]PORT". The default host is 127.0.0.1, and IPv6 needs brackets. */
struct error *tcp_resolve(const char *address, struct sockaddr_storage *ret);
bool tcp_is_loopback(const struct sockaddr_storage *address);
/* Returns a non-blocking socket that listens at `address`, or a negative errno. */
int tcp_listen(const struct sockaddr_storage *address);

/*
 * Finds the user who owns the other end of a connection. Returns false if that end is not in this
 * machine's network namespace, or has been closed.
 */
bool tcp_find_peer(int fd, uid_t *ret);

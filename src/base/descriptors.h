/* Manages this process's limit on open file descriptors, RLIMIT_NOFILE. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

/* Raises the soft limit on open descriptors to the hard limit. */
void descriptors_raise_limit(void);

/*
 * Returns the descriptor limit that weft was started with, before descriptors_raise_limit() changed
 * it. The programs that weft runs are given this original limit.
 */
struct rlimit descriptors_original_limit(void);

/*
 * Returns whether this process is so close to its descriptor limit that the remaining descriptors
 * must be left for a recording's buffers and trace files.
 */
bool descriptors_are_scarce(void);

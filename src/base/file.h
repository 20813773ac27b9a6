/* Whole files and directories. The int results are 0 or an errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/dir_listing.h"
#include "base/path.h"
#include "base/text.h"

/* Replaces out with a regular file's contents. EFBIG if it holds more than limit bytes. */
int file_read(int dir_fd, const char *path, size_t limit, struct text *out);
/*
 * Opens the file behind an O_PATH descriptor to be read, if it is a regular one: opening a device
 * can have effects. It waits for no lease. -1 with errno on failure, which is EINVAL for any other.
 */
int file_reopen(int handle);
/* As file_read(), of such a descriptor. */
int file_read_handle(int handle, size_t limit, struct text *out);
/* Reads a small file of /proc or /sys as a string for the caller to free, or gives NULL. */
__attribute__((format(printf, 1, 2))) char *file_read_system(const char *format, ...);
/* Of the user who has called sudo, if we are root by that. */
bool sudo_ids(uid_t *ret_uid, gid_t *ret_gid);
/* Opens a file to be written. A new one is private, and under sudo that user's. -1 with errno. */
int file_open_private(int dir_fd, const char *path, int flags);
/* At an offset, or at the current position if that is -1. */
int file_write(int fd, const void *data, size_t size, off_t offset);

/* A lock that lasts until the last copy of the descriptor is closed. Neither waits. */
bool file_lock(int fd);
bool file_is_locked(int fd);

/* Whether a path, with its links followed, leads to an open file. With "" it is dir_fd's own. */
bool file_is_at(int fd, int dir_fd, const char *path);

/* By renaming another, so that nobody sees a part. */
int file_replace(int dir_fd, const char *path, const struct text *contents);

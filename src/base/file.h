/*
 * Reads, writes and locks files. Unless its comment says otherwise, a function that returns an int
 * returns 0 on success and an errno value on failure.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/text.h"

/*
 * Replaces the contents of `out` with those of the regular file at `path`, relative to `dir_fd`.
 * Fails with EFBIG if the file holds more than `limit` bytes.
 */
int file_read(int dir_fd, const char *path, size_t limit, struct text *out);

/*
 * Opens for reading the file that the O_PATH descriptor `handle` refers to, without waiting for any
 * lease on it. Returns the new descriptor, or -1 with errno set. Anything but a regular file is
 * refused with EINVAL, because merely opening a device can have side effects.
 */
int file_reopen(int handle);

/*
 * Replaces the contents of `out` with those of the regular file that the O_PATH descriptor `handle`
 * refers to. Fails with EFBIG if the file holds more than `limit` bytes.
 */
int file_read_handle(int handle, size_t limit, struct text *out);

/*
 * Reads a small file in /proc or /sys, whose path is given as a format. Returns its contents as a
 * string that the caller frees, or NULL on failure.
 */
__attribute__((format(printf, 1, 2))) char *file_read_system(const char *format, ...);

/* If weft runs as root through sudo, stores the IDs of the user who ran sudo and returns true. */
bool sudo_ids(uid_t *ret_uid, gid_t *ret_gid);

/*
 * Opens a file for writing, with the additional open() `flags`. If the file has to be created, only
 * its owner can read it, and under sudo that owner is the user who ran sudo. Returns the
 * descriptor, or -1 with errno set.
 */
int file_open_private(int dir_fd, const char *path, int flags);

/* Writes all of `data` at `offset`, or at the file's current position if `offset` is -1. */
int file_write(int fd, const void *data, size_t size, off_t offset);

/*
 * Takes an exclusive lock on a file without waiting, and returns whether that succeeded. The lock
 * lasts until the last copy of the descriptor is closed.
 */
bool file_lock(int fd);

/* Returns whether anyone holds a lock on the file, other than through `fd` and its copies. */
bool file_is_locked(int fd);

/*
 * Returns whether `path`, relative to `dir_fd` and with symbolic links followed, leads to the file
 * that `fd` has open. An empty `path` means `dir_fd` itself.
 */
bool file_is_at(int fd, int dir_fd, const char *path);

/*
 * Creates or replaces the file at `path` atomically, by writing a temporary file and renaming it,
 * so that no reader sees partial contents.
 */
int file_replace(int dir_fd, const char *path, const struct text *contents);

/* Lists the entries of a directory, leaving out those whose names begin with a dot. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/memory.h"

/* Marks a `DIR *` variable to be closed when it goes out of scope. */
#define scoped_dir scoped(dir_close)

/*
 * Opens the directory at `path`, relative to `dir_fd`, to be listed from its start. Returns NULL
 * and sets errno on failure.
 */
DIR *dir_open(int dir_fd, const char *path);

/*
 * Returns the name of the next entry that does not begin with a dot, or NULL at the end. The name
 * is valid until the next call. A NULL `directory` is treated as empty.
 */
const char *dir_next(DIR *directory);

/*
 * Returns the number of the next entry whose name is a number, such as a process in /proc. Returns
 * 0 at the end of the directory.
 */
uint32_t dir_next_id(DIR *directory);

/* Closes `*directory` unless it is NULL. */
void dir_close(DIR **directory);

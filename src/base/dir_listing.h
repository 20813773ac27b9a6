/* Lists directories. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/memory.h"

#define scoped_dir scoped(dir_close)

/* Opens a directory for listing, from its start. NULL with errno on failure. */
DIR *dir_open(int dir_fd, const char *path);
/* The next name that does not begin with a dot. A NULL directory is empty. */
const char *dir_next(DIR *directory);
/* The next that is a number, as processes are in /proc, or 0 at the end. */
uint32_t dir_next_id(DIR *directory);
void dir_close(DIR **directory);

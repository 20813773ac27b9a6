/* Builds and resolves paths. */
#pragma once

/* For the caller to free, with no "." and no needless slash. A relative one begins at that
 * directory.
 */
char *path_from(const char *directory, const char *path);
/* Creates what is missing above a path's last part. */
void path_make_parents(const char *path);

/* Where the shell would find a program, for the caller to free, or NULL. */
char *program_find(const char *name);

/* Opens a path as a process with that root would, with O_PATH. */
int open_in_root(int root_fd, const char *path);

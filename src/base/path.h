/* Builds and resolves file paths. */
#pragma once

/*
 * Returns `path` as an absolute path, without "." components or repeated slashes. A relative `path`
 * is taken to start at `directory`. The caller frees the result.
 */
char *path_make_absolute(const char *directory, const char *path);

/* Creates the missing directories above the last component of `path`, and ignores failures. */
void path_make_parents(const char *path);

/*
 * Searches PATH for a program as the shell would. Returns its path, which the caller frees, or NULL
 * if there is none. A `name` that contains a slash is copied without being checked.
 */
char *program_find(const char *name);

/*
 * Opens `path` with O_PATH as a process whose root directory is `root_fd` would see it, so that no
 * symbolic link leads outside that root. If `root_fd` is -1, weft's own root is used. Returns the
 * descriptor, or -1 with errno set.
 */
int open_in_root(int root_fd, const char *path);

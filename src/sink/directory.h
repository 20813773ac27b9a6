/*
 * The directory that a recording goes to. Everything below it is reached through the descriptors of
 * private directories that Weft made, so whoever owns the directory itself cannot redirect root's
 * writing. A recorder holds a lock on its directory, which keeps other recorders out.
 *
 * A `struct directory` must be destroyed even if the function that was to set it up has failed.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/strings.h"

/* A directory that directory_descend() has made, and keeps open. */
struct subdirectory {
	int parent_fd;
	int fd;
	char *name;
};

struct directory {
	char *path;
	int fd;
	bool is_new; /* whether Weft created the directory, rather than finding it */
	struct subdirectory *subdirectories; /* the subdirectories, each after its parent */
	size_t subdirectory_count;
};

/*
 * Creates and locks a directory, or takes an existing one that is empty. If `path` is NULL, the
 * directory is named after the time.
 */
struct error *directory_create(struct directory *directory, const char *path);
/*
 * Creates and locks a directory, or takes an existing one that no other recorder has, even if it is
 * not empty. An earlier trace in it moves to a new directory beside it. `*ret_moved` is then set to
 * that directory's path, which the caller frees.
 */
struct error *directory_reuse(struct directory *directory, const char *path, char **ret_moved);
/*
 * Returns the error that directory_reuse() would meet at an absolute path, and changes nothing.
 * `vacated` lists the directories whose recorders will have ended by then, so their locks do not
 * count.
 */
struct error *directory_check_reuse(const char *path, const struct strings *vacated);
/* Releases a directory's lock, so that another recorder can have it before it is destroyed. */
void directory_unlock(const struct directory *directory);
/* Creates a private directory called `name` inside `parent`. It must not exist yet. */
struct error *directory_create_in(struct directory *directory, const struct directory *parent,
				  const char *name);
/*
 * Creates the subdirectories of a path such as "a/b/c", except those that earlier calls have made.
 * Sets `*ret` to a descriptor of the last one, which `directory` owns, or to -1 on failure.
 */
struct error *directory_descend(struct directory *directory, const char *path, int *ret);
/*
 * Under sudo, gives the directories and files that Weft has made here to the user who called sudo.
 */
struct error *directory_give_to_sudo_user(struct directory *directory);
/* Returns how many bytes a directory takes on its disk, with the subdirectories that Weft made. */
uint64_t directory_measure(const struct directory *directory);
/*
 * Creates archives/NAME in a directory. Sets `*ret` to a descriptor of it, which the caller closes.
 */
struct error *directory_make_archive(const struct directory *directory, const char *name, int *ret);
/*
 * Moves the subdirectories that Weft has made into the archive `archive_fd`, the oldest one last.
 * Under sudo, it then gives them to the user who called sudo.
 */
struct error *directory_archive(struct directory *directory, int archive_fd);
/* Returns whether a directory, and the subdirectories that Weft made, are still at their paths. */
bool directory_is_intact(const struct directory *directory);
/* Removes the subdirectories that Weft has made, with their files. */
void directory_empty(struct directory *directory);
/*
 * Removes the subdirectories that Weft has made, and then the directory itself if Weft created it.
 */
void directory_remove(struct directory *directory);
/* Closes a directory's descriptors and frees its memory. Nothing changes on the disk. */
void directory_destroy(struct directory *directory);

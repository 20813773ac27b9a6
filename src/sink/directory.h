/*
 * The directory that a recording goes to. Everything below it is reached through descriptors of
 * private directories that we made, so whoever owns the directory itself cannot redirect root's
 * writing.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/strings.h"
#include <stdint.h>

struct subdirectory {
	int parent_fd;
	int fd;
	char *name;
};

struct directory {
	char *path;
	int fd;
	bool is_new;
	struct subdirectory *subdirectories; /* each after its parent */
	size_t subdirectory_count;
};

/* Creates the directory, or takes an empty one. With no path, it is named after the time. */
struct error *directory_create(struct directory *directory, const char *path);
/* Also takes one that is not empty, unless another recorder has it. A trace that is there moves to
 * a directory beside it, whose path is for the caller to free. */
struct error *directory_reuse(struct directory *directory, const char *path, char **ret_moved);
/* What would keep that from an absolute path, once the recorders of some others have ended. */
struct error *directory_check_reuse(const char *path, const struct strings *vacated);
/* Lets another recorder have it, before it is destroyed. */
void directory_unlock(const struct directory *directory);
/* Creates one in another. */
struct error *directory_create_in(struct directory *directory, const struct directory *parent,
				  const char *name);
/* Opens "a/b/c" below it, creating what is missing. The directory keeps the descriptor. */
struct error *directory_descend(struct directory *directory, const char *path, int *ret);
/* Under sudo, gives all that was made to the user who called it. */
struct error *directory_hand_over(struct directory *directory);
/* The room that it takes on its disk. */
uint64_t directory_measure(const struct directory *directory);
/* Creates archives/NAME, for the caller to close. */
struct error *directory_make_archive(const struct directory *directory, const char *name, int *ret);
/* Moves all that was made in it there, the first last, and hands that over. */
struct error *directory_archive(struct directory *directory, int archive_fd);
/* Whether it and the directories that were made in it are still where they were. */
bool directory_is_intact(const struct directory *directory);
/* Removes all that was made in it. */
void directory_empty(struct directory *directory);
/* Removes all that was made. */
void directory_remove(struct directory *directory);
void directory_destroy(struct directory *directory);

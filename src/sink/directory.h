/*
 * The folder that a recording goes to. Everything below it is reached through descriptors of
 * private folders that we made, so whoever owns the folder itself cannot redirect root's writing.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/strings.h"
#include <stdint.h>

struct subfolder {
	int parent_fd;
	int fd;
	char *name;
};

struct folder {
	char *path;
	int fd;
	bool is_new;
	struct subfolder *subfolders; /* each after its parent */
	size_t subfolder_count;
};

/* Creates the folder, or takes an empty one. With no path, it is named after the time. */
struct error *folder_create(struct folder *folder, const char *path);
/* Also takes one that is not empty, unless another recorder has it. A trace that is there moves to
 * a folder beside it, whose path is for the caller to free. */
struct error *folder_reuse(struct folder *folder, const char *path, char **ret_moved);
/* What would keep that from an absolute path, once the recorders of some others have ended. */
struct error *folder_check_reuse(const char *path, const struct strings *vacated);
/* Lets another recorder have it, before it is destroyed. */
void folder_unlock(const struct folder *folder);
/* Creates one in another. */
struct error *folder_create_in(struct folder *folder, const struct folder *parent,
			       const char *name);
/* Opens "a/b/c" below it, creating what is missing. The folder keeps the descriptor. */
struct error *folder_descend(struct folder *folder, const char *path, int *ret);
/* Under sudo, gives all that was made to the user who called it. */
struct error *folder_hand_over(struct folder *folder);
/* The room that it takes on its disk. */
uint64_t folder_measure(const struct folder *folder);
/* Creates archives/NAME, for the caller to close. */
struct error *folder_make_archive(const struct folder *folder, const char *name, int *ret);
/* Moves all that was made in it there, the first last, and hands that over. */
struct error *folder_archive(struct folder *folder, int archive_fd);
/* Whether it and the folders that were made in it are still where they were. */
bool folder_is_intact(const struct folder *folder);
/* Removes all that was made in it. */
void folder_empty(struct folder *folder);
/* Removes all that was made. */
void folder_remove(struct folder *folder);
void folder_destroy(struct folder *folder);

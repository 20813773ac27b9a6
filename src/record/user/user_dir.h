/*
 * One user's directory in a run directory, as a recorder sees it: a board to tell of changes, and
 * buffers to adopt. Names are looked up anew each time, since the user may remove or replace
 * anything.
 */
#pragma once

#include "record/user/buffer_reader.h"
#include "record/user/sigbus_guard.h"

enum { USER_DIR_READERS_MAX = 16, NO_SLOT = CONTROL_SLOTS };

/* A mapped file. Its guard has no start while there is none. */
struct guarded_file {
	struct sigbus_guard guard;
	ino_t inode;
};

struct user_dir {
	struct recording *recording;
	const struct geometry *geometry;
	int run_fd;
	uid_t inner_uid; /* in its directory's name */
	uid_t uid;
	enum control_page_role role; /* that the session's board has for this user */
	unsigned slot;

	struct guarded_file page; /* its first section */
	struct guarded_file status_page;
	uint64_t no_buffer;
	uint64_t declined;
	uint64_t unsure;
	unsigned failure_count;
	uint64_t generation; /* that it last raised the board to */

	struct buffer_reader *readers[USER_DIR_READERS_MAX];
	ino_t inodes[USER_DIR_READERS_MAX];
	unsigned reader_count;
	uint64_t released_at; /* an inlet, to make room */
	bool has_warned;
};

/* The caller sets the members up to slot, and zeroes the rest. It must then stay where it is. */
void user_dir_destroy(struct user_dir *user_dir);

/* Looks for the board and for new buffers. Before posting, what the tally holds is not ours. */
void user_dir_scan(struct user_dir *user_dir, bool is_published);
/* Makes the user's applications read the boards again. */
void user_dir_notify(struct user_dir *user_dir);
/* Waits for those that have a thread for that, since until then their tracepoints stay off. */
void user_dir_await_watchers(const struct user_dir *user_dir, uint64_t deadline);
/* Reports the applications that could not join, and has them try again, ever more seldom. */
void user_dir_read_join_errors(struct user_dir *user_dir);
/* So that a lack of room is known at the start, and no application has to allocate. */
struct error *user_dir_create_buffer(struct user_dir *user_dir);
void user_dir_remove_buffers(const struct user_dir *user_dir, uint64_t recorder_id);

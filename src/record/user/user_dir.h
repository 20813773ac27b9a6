/*
 * One user's directory in a run directory, as a recorder sees it. It has a control page through
 * which the user's applications are told of changes, a status page on which they report failures,
 * and their buffers. Files are looked up again at each scan, since the user may remove or replace
 * any of them.
 */
#pragma once

#include "record/user/buffer_reader.h"
#include "record/user/sigbus_guard.h"

enum { USER_DIR_READERS_MAX = 16, NO_SLOT = CONTROL_SLOTS };

/* A mapped file of the user's. `guard.start` is NULL until the file has been found. */
struct guarded_file {
	struct sigbus_guard guard;
	ino_t inode;
};

/* Set the members up to `slot`, and zero the rest. The struct must not be moved afterwards. */
struct user_dir {
	struct recording *recording;
	const struct buffer_geometry *geometry;
	int run_fd;
	uid_t inner_uid; /* the user's id in its own namespace, which is in the directory's name */
	uid_t uid;	 /* the user's id in the recorder's namespace */
	/* Whether the recorder's slot is on this user's control page or on root's. */
	enum control_page_role role;
	unsigned slot; /* the recorder's slot on that page, or NO_SLOT */

	struct guarded_file page; /* the first section of the user's control page */
	struct guarded_file status_page;
	/*
	 * The last readings of the status page's counts of applications' failures (struct
	 * join_errors).
	 */
	uint64_t no_buffer;
	uint64_t unknown_version;
	uint64_t unknown_scope;
	unsigned failure_count; /* how many readings have shown failures that a retry might cure */
	uint64_t generation;	/* the control page's generation after the last user_dir_notify() */

	struct buffer_reader *readers[USER_DIR_READERS_MAX];
	ino_t inodes[USER_DIR_READERS_MAX]; /* the inode of each reader's file */
	unsigned reader_count;
	uint64_t released_at;	/* when a reader was last destroyed to make room for another */
	uint64_t changed_at;	/* the directory's time of change, as of the last scan */
	uint64_t settled_until; /* until when that scan holds if the time stays the same, or 0 */
	bool has_warned;
};

void user_dir_destroy(struct user_dir *user_dir);

/*
 * Looks for the control page, the status page and new buffers. `is_published` says that the
 * recorder has published its rules. Until then, the failures that a newly found status page counts
 * are an earlier recorder's, and are not reported.
 */
void user_dir_scan(struct user_dir *user_dir, bool is_published);
/*
 * Returns true if a scan would find nothing new. That takes one system call, where a scan takes a
 * dozen. `now` is the time by CLOCK_MONOTONIC.
 */
bool user_dir_is_settled(const struct user_dir *user_dir, uint64_t now);
/* Makes the user's applications read the control pages again, by raising the generation. */
void user_dir_notify(struct user_dir *user_dir);
/*
 * Waits until the watcher threads of the user's processes have seen the last user_dir_notify(), at
 * most until `deadline`. A watcher thread switches an LTTng-UST program's tracepoints on, so they
 * stay off until it has seen the change.
 */
void user_dir_await_watchers(const struct user_dir *user_dir, uint64_t deadline);
/*
 * Reports the applications that failed to begin writing to the recorder, and counts their lost
 * events. It also makes them try again, at growing intervals.
 */
void user_dir_read_join_errors(struct user_dir *user_dir);
/*
 * Creates the user's per-CPU buffer, unless it exists. A lack of room is then known at the start,
 * and no application has to allocate the buffer.
 */
struct error *user_dir_create_buffer(struct user_dir *user_dir);
/* Deletes the buffer files of the recorder `recorder_id` from the user's directory. */
void user_dir_remove_buffers(const struct user_dir *user_dir, uint64_t recorder_id);

/*
 * One user's folder in a run folder, as a recorder sees it: a board to tell of changes, and buffers
 * to adopt. Names are looked up anew each time, since the user may remove or replace anything.
 */
#pragma once

#include "record/user/buffer_reader.h"
#include "record/user/sigbus_guard.h"

enum { TENANT_INLETS_MAX = 16, NO_SLOT = BOARD_SLOTS };

/* A mapped file. Its guard has no start while there is none. */
struct watched {
	struct guard guard;
	ino_t inode;
};

struct tenant {
	struct recording *recording;
	int run_fd;
	uid_t named; /* in its folder's name */
	uid_t uid;
	enum board_role role; /* that the session's board has for this user */
	unsigned slot;

	struct watched board; /* its first section */
	struct watched tallies;
	uint64_t no_buffer;
	uint64_t declined;
	uint64_t unsure;
	unsigned lossy_readings;
	uint64_t generation; /* that it last raised the board to */

	struct inlet *inlets[TENANT_INLETS_MAX];
	ino_t inodes[TENANT_INLETS_MAX];
	unsigned inlet_count;
	uint64_t released_at; /* an inlet, to make room */
	bool has_warned;
};

/* The caller sets the members up to slot, and zeroes the rest. It must then stay where it is. */
void tenant_destroy(struct tenant *tenant);

/* Looks for the board and for new buffers. Before posting, what the tally holds is not ours. */
void tenant_scan(struct tenant *tenant, bool is_posted);
/* Makes the user's applications read the boards again. */
void tenant_notify(struct tenant *tenant);
/* Waits for those that have a thread for that, since until then their tracepoints stay off. */
void tenant_await(const struct tenant *tenant, uint64_t deadline);
/* Reports the applications that could not join, and has them try again, ever more seldom. */
void tenant_read_tally(struct tenant *tenant);
/* So that a lack of room is known at the start, and no application has to allocate. */
struct error *tenant_create_buffer(struct tenant *tenant);
void tenant_remove_buffers(const struct tenant *tenant, uint64_t session);

/*
 * A run folder in which a session is posted. A user's recorder deals with that user's folder alone,
 * and root's with everyone's. A session has a venue for each container that it reaches.
 */
#pragma once

#include "record/common/drain.h"
#include "target/id_map.h"

struct venue;

/* Takes the descriptor of a run folder, and claims a slot there. Nothing is posted yet. */
struct error *venue_create(struct recording *recording, int run_fd, const struct id_map *ids,
			   struct venue **ret);
void venue_destroy(struct venue *venue);
bool venue_is_at(const struct venue *venue, int run_fd);

/* Notes a process in scope that uses it. */
void venue_add_process(struct venue *venue, uint32_t pid);
struct census;
/* For how long none of those has been in scope, to within the time between these calls. */
uint64_t venue_time_unused(struct venue *venue, const struct census *census, uint64_t now);

/* Creates a user's buffers ahead of need. The id is the recorder's. */
struct error *venue_prepare_user(struct venue *venue, uid_t uid);
/* Publishes the recording's posting, or a change to it. */
void venue_post(struct venue *venue);
/* Looks for new buffers, and for new users in as much of the run folder as is quick to read. */
void venue_scan(struct venue *venue);
/* Calls inlet_drain() for each of its inlets. */
void venue_drain(struct venue *venue, struct drain *drain);

void venue_remove_buffers(const struct venue *venue, uint64_t session);

struct inlet;
void venue_visit_inlets(struct venue *venue, void (*visit)(struct inlet *inlet, void *argument),
			void *argument);

/* Withdraws the posting for good, and frees its slot. The buffers stay open. */
void venue_leave_slot(struct venue *venue);

/* The end, in this order: see buffer_reader.h. */
void venue_close(struct venue *venue);
void venue_finish(struct venue *venue, bool cpus_visited);

/*
 * A background session at work: an engine for each channel, and one output for them all. After a
 * call that fails, it is as it was.
 */
#pragma once

#include "control/ipc/server.h"
#include "control/session/maps.h"

/* The file in a live session's place with the time up to which its trace is on disk. */
#define SETTLED_FILE "settled"

/* Set the first members, and zero the rest. */
struct runner {
	struct server *server;
	int place_fd;
	warning_handler *warn;

	struct session_config config;
	struct trigger_configs triggers;
	struct engine **engines;
	size_t engine_count;
	struct maps maps;
	struct output *output; /* from the first start */
	bool is_started;
	bool was_started;
	bool is_finished;

	struct formatted chunk_began;
	bool is_chunk_unused; /* it has been stopped since that */
	unsigned chunks;
	unsigned snapshots;
	uint64_t rotated_at;
	uint64_t rotated_bytes;
	uint64_t rotated_events; /* recorded or lost */
	struct totals cleared;
	bool has_told_losses; /* to its user, since it last ran */

	uint64_t next_flush;
	uint64_t settled;
	uint64_t next_sample;
	struct map held; /* the conditions that were true at the last, by their triggers */
};

/* What would keep a runner from taking it, or from starting, as far as is known without one. */
struct error *runner_check(const struct session_config *config, bool starts);
/* On success it swaps this with its own. */
struct error *runner_apply(struct runner *runner, struct session_config *config);
/* After the user's triggers have changed. */
struct error *runner_reload_triggers(struct runner *runner);

struct error *runner_start(struct runner *runner);
/* It is stopped, and its trace is complete, even if that has failed to be written. */
struct error *runner_stop(struct runner *runner);
struct error *runner_dump_state(struct runner *runner);
struct error *runner_resample_clock(struct runner *runner);

/* These give a path for the caller to free. */
struct error *runner_rotate(struct runner *runner, char **ret);
struct error *runner_snapshot(struct runner *runner, const struct snapshot_output *output,
			      char **ret);
struct error *runner_clear(struct runner *runner);

/* The one at work for a channel, or NULL. */
struct engine *runner_engine(const struct runner *runner, enum domain domain, const char *name,
			     bool is_map);
/* Since the last clearing. */
struct totals runner_totals(const struct runner *runner);

/* Gives by when it wants to be called again. */
uint64_t runner_work(struct runner *runner);

/* The end. It gives the path of a last chunk, if it archived one. */
struct error *runner_finish(struct runner *runner, char **ret_chunk);
void runner_destroy(struct runner *runner);

/* For its own parts. */
void runner_flush(struct runner *runner);
void runner_drop_engine(struct runner *runner, size_t index);
/* After the output has begun one. */
void runner_begin_chunk(struct runner *runner);
/* Whether the session has been stopped since the chunk began, and no span has ended either. */
bool runner_chunk_is_needless(struct runner *runner);
uint64_t runner_keep_schedule(struct runner *runner, uint64_t now);
struct error *runner_archive_last(struct runner *runner, char **ret);
uint64_t monitor_sample(struct runner *runner, uint64_t now);
/* What has been discarded so far is no news to the next sample. */
void monitor_note_discards(struct runner *runner);
/* path may be NULL. */
void monitor_rotation(struct runner *runner, enum condition condition, const char *path);

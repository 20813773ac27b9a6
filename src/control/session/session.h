/*
 * A background session at work: an engine for each channel, and one output for them all. After a
 * call that fails, it is as it was.
 */
#pragma once

#include "control/ipc/server.h"
#include "control/session/map_counts.h"

/* The file in a live session's place with the time up to which its trace is on disk. */
#define WATERMARK_FILE "settled"

/* Set the first members, and zero the rest. */
struct session {
	struct server *server;
	int endpoint_fd;
	warning_handler *warn;

	struct session_config config;
	struct trigger_configs triggers;
	struct channel **channels;
	size_t channel_count;
	struct map_counts maps;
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
	bool has_reported_losses; /* to its user, since it last ran */

	uint64_t next_flush;
	uint64_t watermark;
	uint64_t next_sample;
	struct map held; /* the conditions that were true at the last, by their triggers */
};

/* What would keep a runner from taking it, or from starting, as far as is known without one. */
struct error *session_check(const struct session_config *config, bool starts);
/* On success it swaps this with its own. */
struct error *session_apply(struct session *session, struct session_config *config);
/* After the user's triggers have changed. */
struct error *session_reload_triggers(struct session *session);

struct error *session_start(struct session *session);
/* It is stopped, and its trace is complete, even if that has failed to be written. */
struct error *session_stop(struct session *session);
struct error *session_dump_state(struct session *session);
struct error *session_resample_clock(struct session *session);

/* These give a path for the caller to free. */
struct error *session_rotate(struct session *session, char **ret);
struct error *session_snapshot(struct session *session, const struct snapshot_output *output,
			       char **ret);
struct error *session_clear(struct session *session);

/* The one at work for a channel, or NULL. */
struct channel *session_find_channel(const struct session *session, enum domain domain,
				     const char *name, bool is_map);
/* Since the last clearing. */
struct totals session_totals(const struct session *session);

/* Gives by when it wants to be called again. */
uint64_t session_work(struct session *session);

/* The end. It gives the path of a last chunk, if it archived one. */
struct error *session_finish(struct session *session, char **ret_chunk);
void session_destroy(struct session *session);

/* For its own parts. */
void session_flush(struct session *session);
void session_drop_channel(struct session *session, size_t index);
/* After the output has begun one. */
void session_begin_chunk(struct session *session);
/* Whether the session has been stopped since the chunk began, and no span has ended either. */
bool session_chunk_is_needless(struct session *session);
uint64_t session_keep_schedule(struct session *session, uint64_t now);
struct error *session_archive_last(struct session *session, char **ret);
uint64_t monitor_sample(struct session *session, uint64_t now);
/* What has been discarded so far is no news to the next sample. */
void monitor_note_discards(struct session *session);
/* path may be NULL. */
void monitor_rotation(struct session *session, enum condition condition, const char *path);

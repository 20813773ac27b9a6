/*
 * A user's named background session, inside the process that runs it. It has a recorder for each
 * channel, and one output that they all share. A failed change or start leaves it as it was.
 */
#pragma once

#include "control/session/monitor.h"
#include "control/session/rotation.h"

/* A session points into itself, so it must not be moved after session_init(). */
struct session {
	struct session_config config;
	/* A copy of the user's triggers, reloaded when one that concerns this session changes. */
	struct trigger_configs triggers;
	struct channel_set channels;
	struct monitor monitor;
	struct rotation rotation;

	int endpoint_fd;
	bool is_finished;
	unsigned next_snapshot;	  /* the number in the next snapshot's name */
	struct totals cleared;	  /* the output's totals when the session was last cleared */
	bool has_reported_losses; /* the user has been warned of losses since the last start */
	/*
	 * The CLOCK_MONOTONIC time at which the live timer or a channel's switch timer next has the
	 * buffered events written out.
	 */
	uint64_t next_flush;
	/* For live readers: all events up to this time, by the trace's clock, are on disk. */
	uint64_t watermark;
};

/*
 * Prepares an empty session, which session_apply() then configures. The session borrows `server`,
 * and `endpoint_fd`, which is its endpoint's directory.
 */
void session_init(struct session *session, struct server *server, int endpoint_fd,
		  warning_handler *warn);

/*
 * Returns the error that creating a session with this configuration would meet and, if `starts` is
 * true, starting it too. It creates nothing, so it cannot foresee a lack of resources.
 */
struct error *session_check(const struct session_config *config, bool starts);
/* Gives the session a new configuration. On success, `*config` is left holding the old one. */
struct error *session_apply(struct session *session, struct session_config *config);
/* Reads the user's stored triggers again, and updates the map channels and the monitor to match. */
struct error *session_reload_triggers(struct session *session);

/* Begins or resumes recording. The first start creates the output and the channels' buffers. */
struct error *session_start(struct session *session);
/*
 * Pauses recording, and writes all events out so that the trace can be read. The session is stopped
 * even on error; an error means that some of the trace could not be written.
 */
struct error *session_stop(struct session *session);
/*
 * Deletes all events except those in chunks that a rotation has archived, and zeroes the maps and
 * the totals.
 */
struct error *session_clear(struct session *session);
/* Records a new state dump in each channel whose rules select the state dump's events. */
struct error *session_dump_state(struct session *session);
/* Measures the offset from the trace's clock to wall-clock time again, and updates the metadata. */
struct error *session_resample_clock(struct session *session);

/* Returns what the session has recorded and lost since it was last cleared. */
struct totals session_totals(const struct session *session);

/*
 * Drains the buffers, and does whatever the session's timers ask for. Returns the CLOCK_MONOTONIC
 * time by which it must be called again.
 */
uint64_t session_work(struct session *session);

/*
 * Ends recording for good, and completes the trace. If that archives a last chunk, `*ret_chunk` is
 * set to its path, which the caller frees. A second call does nothing.
 */
struct error *session_finish(struct session *session, char **ret_chunk);
/* Frees the session, which session_finish() must have ended. */
void session_destroy(struct session *session);

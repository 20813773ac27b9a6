/*
 * What a recorder shares with its sources: its settings, its clock, its output and its store of
 * thread names and mappings. Recovery fills in a recording too, in order to read a killed
 * recorder's buffers.
 */
#pragma once

#include "output/output.h"
#include "record/common/recorder_options.h"
#include "record/common/timebase.h"
#include "record/state/state_store.h"
#include "target/process_tracker.h"

/*
 * The settings that a recorder derives from its options and works by. Every recorder has them,
 * whatever it traces. struct recorder_desc is separate, and has only the settings that are
 * published for applications.
 */
struct recorder_config {
	uint64_t id;	  /* the recorder's id, which is random and never 0 */
	uint64_t lineage; /* the id of the first of the recorders that have replaced each other */
	enum scope_kind scope;
	bool overwrites; /* a full ring drops its oldest packet, and not the new event */
	bool blocks;	 /* applications may wait for room in a ring */
};

struct recording {
	struct recorder_config config;
	const struct rules *rules;
	struct contexts contexts;
	const char *channel; /* the name that the streams' files begin with */
	struct file_limits file_limits;
	/*
	 * The most bytes that one source's rings may take if a snapshot is to fit, within the size
	 * limit, or 0 for no limit.
	 */
	uint64_t snapshot_share;
	bool is_snapshot; /* flight-recorder mode: events stay in the rings until a snapshot */
	bool is_shared;	  /* `output` belongs to a session, whose other recorders use it too */

	struct source *first_source, *last_source; /* a recovery has none */
	struct timebase timebase;
	struct output *output;
	struct state_store state;
	struct process_tracker *tracker; /* NULL unless the scope is -p or --cgroup */
	/* The table of patched probes, and what their agents report. Either may be NULL. */
	const struct probe_table *probe_table;
	struct agent_reports *agent_reports;
	int poll_fd;	 /* an epoll descriptor that wakes the recorder */
	int doorbell_fd; /* an eventfd that is raised when an application wakes the recorder */
	/* The threads that drain besides the main thread, or NULL if it drains alone. */
	struct drain_workers *workers;
	warning_handler *warn;

	bool is_paused;
	bool is_stopped;
	/* A chunk must end now, so no kernel record may wait any longer for its late fields. */
	bool is_ending_chunk;
	bool wants_wake; /* a notifying recorder wants to be woken by the next event */
	/*
	 * The kernel's source opens perf's sideband records, which report processes' mappings, so
	 * the application source need not.
	 */
	bool follows_mappings;
	/* Events have stacks or code addresses, which only the main thread can name. */
	bool names_code;
	bool has_gaps; /* events may have gone unrecorded and uncounted; a warning has said why */
	uint64_t counted_at; /* when the counters of lost events were last all read */
};

/* Returns whether a drain empties the buffers, which it does not for snapshots or for counting. */
static inline bool recording_drains(const struct recording *recording)
{
	return !recording->is_snapshot && recording->rules->mode != RECORDER_COUNTS;
}

/*
 * Makes recorder_fd() readable whenever `fd` is. If `fd` is negative, it fails with the current
 * errno, so the caller need not check the call that made `fd`.
 */
struct error *recording_watch(const struct recording *recording, int fd);

/*
 * Returns the free space to pass to geometry_plan(), so that rings of the default size fit in a
 * snapshot. It is UINT64_MAX if no size limit applies.
 */
uint64_t recording_ring_room(const struct recording *recording);
/* Fails if a snapshot of one source's rings with this geometry could exceed the size limit. */
struct error *recording_check_rings_fit(const struct recording *recording,
					const struct buffer_geometry *geometry);

/* Returns the CTF stream class of this recorder's streams and types in the trace of `uid`. */
uint32_t recording_class(const struct recording *recording, uid_t uid);
/* Returns a name for a new set of streams in the trace of `uid`. The caller frees it. */
char *recording_name_streams(const struct recording *recording, uid_t uid, bool per_cpu);
/*
 * Adds a stream to the trace of `uid`. The stream's name is `set`, which comes from
 * recording_name_streams(), then an underscore and `number`.
 */
struct ctf_stream *recording_add_stream(const struct recording *recording, uid_t uid,
					const char *set, uint32_t number, uint32_t cpu);

/* Counts lost events that belong to no ring. They are dated between `counted_at` and now. */
void recording_lose(const struct recording *recording, uid_t uid, enum loss cause, uint64_t count);

/*
 * Notes that events may have gone unrecorded and uncounted, and takes over the `warning` that says
 * why. The warning is shown unless `*has_warned`, which is then set. If `has_warned` is NULL, the
 * warning is always shown.
 */
void recording_report_gap(struct recording *recording, bool *has_warned, struct error *warning);

/* Opens the next chunk. The names of threads and code are written again as its events use them. */
void recording_open_part(struct recording *recording);
/* Writes the names of threads and code that the open chunk or snapshot lacks, and closes it. */
void recording_close_part(struct recording *recording);

/*
 * Returns how far a counter that only grows has risen from `*known` to `seen`, and updates
 * `*known`. A value that has fallen, or is absurdly large, is corrupt and counts as no rise.
 */
static inline uint64_t counter_rise(uint64_t *known, uint64_t seen)
{
	if (seen <= *known || seen >> 48)
		return 0;
	uint64_t rise = seen - *known;
	*known = seen;
	return rise;
}

/*
 * Sorts a reader's traces into the recordings that they came from. A recording has a trace for the
 * kernel and for each user, in each of its chunks or snapshots. Different recordings have different
 * scopes, pauses and ends, so what one of them shows says nothing about what another one lacks.
 */
#pragma once

#include "ctf/read/reader.h"

/* What is known of one recording. Times are in nanoseconds since 1970. */
struct recording_info {
	size_t index;
	/*
	 * A number for the machine's boot. Recordings with the same number share a clock, CPUs and
	 * thread ids.
	 */
	size_t boot;
	bool is_from_weft;	     /* whether Weft made the recording */
	bool lists_thread_ends;	     /* whether the sidecar files say when threads ended */
	const struct schema *kernel; /* the schema of one of its kernel traces, or NULL */
	bool has_kernel_ids;	     /* whether every kernel event says which thread wrote it */
	const char *kernel_release;  /* the traced kernel's release, or "" if it is not known */

	/* recordings_measure() sets the rest. */
	int64_t begin; /* when the recording began, or INT64_MIN if that is not known */
	/*
	 * When the recording ended. If that is not known, this is INT64_MIN, and callers use the
	 * time of the last event.
	 */
	int64_t end;
	int64_t latest;	   /* no event is later than this */
	int64_t killed_at; /* when the traced programs were killed, or INT64_MAX */
	bool has_deleted;  /* whether the oldest events were deleted to make room for later ones */
	/* Whether the recording went on after the last chunk or snapshot that is being read. */
	bool is_continued;
	/*
	 * The recording's pauses, and the stretches between the chunks or snapshots that are being
	 * read.
	 */
	struct pauses gaps;
};

/* The recordings that one reader's traces belong to. */
struct recordings {
	const struct trace_collection *collection;
	struct recording_info *items;
	size_t count;
	size_t boot_count;
	struct map by_schema; /* maps a schema's address to its recording's index plus 1 */
	/*
	 * The set of recovered traces, which hold what a killed recorder left in its rings, keyed
	 * by their schemas' addresses. A trace is in the set only if the killed recorder's own
	 * trace is being read too, so that nothing is missing before it.
	 */
	struct map recovered_traces;
	size_t *of_type; /* the index of each event type's recording, by `type_index` */
};

/*
 * Groups a reader's traces. All of them must have been added, and the reader must outlive the
 * result.
 */
void recordings_init(struct recordings *recordings, const struct reader *reader);
/* Finds when each recording began and ended. This may read the head of every packet. */
void recordings_measure(struct recordings *recordings);
/* Returns whether a measured recording has pauses, or parts that are not being read. */
bool recordings_lack_time(const struct recordings *recordings);
void recordings_destroy(struct recordings *recordings);

/* Returns the index of the recording that an event or a loss belongs to. */
size_t recordings_find(const struct recordings *recordings, const struct event *event);

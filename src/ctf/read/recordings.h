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
	size_t boot;	   /* recordings with the same number share a clock, CPUs and thread ids */
	bool is_from_weft; /* Weft made the recording */
	bool lists_thread_ends;	     /* its sidecar files say when threads ended */
	const struct schema *kernel; /* of one of its kernel traces, or NULL */
	bool has_kernel_ids;	     /* every kernel event says which thread wrote it */
	const char *kernel_release;  /* may be empty */

	/* recordings_measure() sets the rest. */
	int64_t begin;	    /* INT64_MIN if it is not known */
	int64_t end;	    /* INT64_MIN if it is not known, and the last event must stand for it */
	int64_t latest;	    /* no event is later than this */
	int64_t killed_at;  /* when its programs were killed, or INT64_MAX */
	bool has_deleted;   /* its oldest events made room for later ones */
	bool is_continued;  /* it went on after the last part that is being read */
	struct pauses gaps; /* its pauses, and the times of any parts that are not being read */
};

/* The recordings that one reader's traces belong to. */
struct recordings {
	const struct trace_collection *collection;
	struct recording_info *items;
	size_t count;
	size_t boot_count;
	struct map by_schema; /* from a schema's address to its recording's index plus 1 */
	/*
	 * The addresses of the schemas of recovered traces whose killed recorder's trace is read
	 * too.
	 */
	struct map recovered_traces;
	size_t *of_type; /* each event type's recording, by `type_index` */
};

/*
 * Groups a reader's traces. All of them must have been added, and the reader must outlive the
 * result.
 */
void recordings_init(struct recordings *recordings, const struct reader *reader);
/* Finds when each recording began and ended. This may read the head of every packet. */
void recordings_measure(struct recordings *recordings);
void recordings_destroy(struct recordings *recordings);

/* Returns the index of the recording that an event or a loss belongs to. */
size_t recordings_find(const struct recordings *recordings, const struct event *event);

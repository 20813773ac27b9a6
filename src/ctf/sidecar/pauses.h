/*
 * The times for which a recording was paused. The sidecar file "pauses" has a line for each, and
 * the lines may overlap:
 *
 *	BEGIN END
 *
 * The only events within a pause are the exits of earlier spans and, just after BEGIN, the events
 * that were already being written.
 */
#pragma once

#include "base/text.h"

/* A stretch of time, in nanoseconds since 1970. */
struct pause {
	int64_t begin;
	int64_t end;
};

/* A list of pauses. Call pauses_merge() before searching the list. A zeroed list is empty. */
struct pauses {
	struct pause *items;
	size_t count;
};

/* Appends a pause as a line of the sidecar file. `begin` and `end` are by the trace's clock. */
void pause_format(struct text *out, uint64_t begin, uint64_t end);

/*
 * Adds the pauses in a sidecar file, whose times `epoch_offset` turns into times since 1970. A
 * missing file adds none, and malformed lines are skipped.
 */
void pauses_load(struct pauses *pauses, const char *path, int64_t epoch_offset);
/* Appends copies of the pauses in `more`. */
void pauses_add(struct pauses *pauses, const struct pauses *more);
/* Sorts the pauses, and joins those that overlap or touch. */
void pauses_merge(struct pauses *pauses);
void pauses_destroy(struct pauses *pauses);

/*
 * Returns the first pause that ends after a time. If none does, both times returned are INT64_MAX.
 */
struct pause pauses_find_next(const struct pauses *pauses, int64_t time);

/* Returns whether a pause ends after `earlier`, and no later than `later`. `pauses` may be NULL. */
static inline bool pauses_end_between(const struct pauses *pauses, int64_t earlier, int64_t later)
{
	return pauses && pauses_find_next(pauses, earlier).end <= later;
}

/*
 * Finds the first pause that overlaps the time from `begin` to `end`, and sets `*ret` to the
 * overlap. Returns false if no pause overlaps that time.
 */
bool pauses_find_overlap(const struct pauses *pauses, int64_t begin, int64_t end,
			 struct pause *ret);

/* A stretch of time during which a recording was paused throughout, or running throughout. */
struct pause_period {
	bool is_paused;
	int64_t since;
	int64_t until;
};

/* Returns the pause that contains a time, or else the stretch between pauses that contains it. */
struct pause_period pauses_period_at(const struct pauses *pauses, int64_t time);

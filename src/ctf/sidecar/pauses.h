/*
 * The times for which a recording was stopped. The file's lines may overlap:
 *
 *	BEGIN END
 *
 * Between those come only the exits of earlier spans and, just after BEGIN, events that were under
 *way.
 */
#pragma once

#include "base/text.h"

/* Since 1970. */
struct pause {
	int64_t begin;
	int64_t end;
};

/* All zeros is empty. */
struct pauses {
	struct pause *items;
	size_t count;
};

/* Both are by the trace's clock. */
void pause_format(struct text *out, uint64_t begin, uint64_t end);

/* Adds those in a file. A missing one is empty, and lines that make no sense are left out. */
void pauses_load(struct pauses *pauses, const char *path, int64_t epoch_offset);
void pauses_add(struct pauses *pauses, const struct pauses *more);
/* Puts them in order and joins those that overlap, as all that follows needs. */
void pauses_merge(struct pauses *pauses);
void pauses_destroy(struct pauses *pauses);

/* The first that ends after a time. With none, it begins and ends at INT64_MAX. */
struct pause pauses_after(const struct pauses *pauses, int64_t time);

/* Whether one ends between two times. With NULL, none does. */
static inline bool pauses_divide(const struct pauses *pauses, int64_t earlier, int64_t later)
{
	return pauses && pauses_after(pauses, earlier).end <= later;
}

/* The first that shares some time with a stretch, cut to that. False if there is none. */
bool pauses_within(const struct pauses *pauses, int64_t begin, int64_t end, struct pause *ret);

/* What holds at a time. */
struct pause_period {
	bool is_paused;
	int64_t since;
	int64_t until;
};

struct pause_period pauses_period_at(const struct pauses *pauses, int64_t time);

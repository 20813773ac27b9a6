/*
 * The times for which a recording was stopped before it went on. The file has a line for each:
 *
 *	BEGIN END
 *
 * Events that were under way may come just after BEGIN, and recording starts again just after END.
 */
#pragma once

#include "base/text.h"

/* Since 1970. */
struct pause {
	int64_t begin;
	int64_t end;
};

/* In order, and apart from each other. All zeros is empty. */
struct pauses {
	struct pause *items;
	size_t count;
};

/* Both are by the trace's clock. */
void pause_format(struct text *out, uint64_t begin, uint64_t end);

/* Adds those in a file. A missing one is empty, and lines that make no sense are left out. */
void pauses_load(struct pauses *pauses, const char *path, int64_t epoch_offset);
void pauses_destroy(struct pauses *pauses);

/* The first that ends after a time. With none, it begins and ends at INT64_MAX. */
struct pause pauses_after(const struct pauses *pauses, int64_t time);
/* The first that shares some time with a stretch, cut to that. False if there is none. */
bool pauses_within(const struct pauses *pauses, int64_t begin, int64_t end, struct pause *ret);

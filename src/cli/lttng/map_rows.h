/* Selects, adds up and sorts the counters of a session's map channels, for printing. */
#pragma once

#include "control/api/messages.h"

/* The names that LTTng gives to the groups of counters of each kind of owner. */
extern const char *const owner_kind_names[OWNER_KINDS];

/*
 * Says whether there is a row for each map channel, for each owner within it, or for each owner and
 * CPU. Counters with the same key that share a row are added up.
 */
enum map_detail { PER_CHANNEL, PER_OWNER, PER_CPU };

/* The options of `weft show-maps`. A zeroed selection selects every counter. */
struct map_selection {
	struct strings channels, types, keys, globs, uids, pids, cpus;
	bool kinds[OWNER_KINDS]; /* for each kind, whether to select all owners of that kind */
	const char *per, *sort_by, *sort_order;
	uint64_t limit;
	bool only_counted, json;
};

struct map_row {
	struct map_value of; /* the row's map channel, owner, CPU and key; `of.count` is unused */
	int64_t value;
	bool has_overflowed;
};

struct map_rows {
	const struct session_config *config;
	struct map_row *items;
	size_t count;
	bool by_value, descends; /* how map_rows_sort() orders the rows of each channel */
};

/*
 * Makes rows of the selected counters, sorted by channel and then by key. The rows point into
 * `values`. The caller frees `rows->items`.
 */
void map_rows_gather(struct map_rows *rows, const struct map_values *values,
		     const struct map_selection *selection, enum map_detail detail);
void map_rows_sort(struct map_rows *rows);

/* Appends an SQLite script that holds the rows. They must be PER_CPU rows, sorted by key. */
void map_rows_export(struct text *out, const struct map_rows *rows);

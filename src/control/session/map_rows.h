/* A session's counts, chosen, added up and put in order. */
#pragma once

#include "control/session/session.h"

enum map_detail { PER_CHANNEL, PER_OWNER, PER_CPU };

struct map_selection {
	struct strings channels, types, keys, globs, uids, pids, cpus;
	bool kinds[OWNER_KINDS];
	const char *per, *sort_by, *sort_order;
	uint64_t limit;
	bool only_counted, json;
};

struct map_row {
	struct map_value of;
	int64_t value;
	bool has_overflowed;
};

struct map_rows {
	const struct session_config *config;
	struct map_row *items;
	size_t count;
	bool by_value, descends;
};

/* In the order of their keys. The items are for the caller to free. Gives how many events could not
 * be counted. */
uint64_t map_rows_gather(struct map_rows *rows, struct session *session,
			 const struct map_selection *selection, enum map_detail detail);
void map_rows_sort(struct map_rows *rows);

/* Those of each CPU, as a script for SQLite. */
void map_rows_export(struct text *out, const struct map_rows *rows);

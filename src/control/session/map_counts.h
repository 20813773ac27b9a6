/*
 * The counters of a session's map channels. Applications and the kernel count in each recorder's
 * own table. This module turns those counts into the keys that the triggers name, and keeps them
 * when a recorder is replaced.
 */
#pragma once

#include "base/string_map.h"
#include "control/api/messages.h"
#include "control/session/channel.h"

/* A zeroed struct is empty. */
struct map_counts {
	/*
	 * The keys of all map channels, each tagged with its channel's index. Clearing the session
	 * zeroes the counts, but keeps the keys.
	 */
	struct string_map keys;
	struct map key_counts; /* how many keys each map channel has, by the channel's index */
	/*
	 * What is added to the counts in the recorders' tables: the counts of recorders that have
	 * ended and of map_counts_increment(), minus all counts at the latest clearing.
	 */
	struct string_map carried_values;
	/*
	 * The amount that is added to the recorders' counts of lost events, as `carried_values` is
	 * to their other counts.
	 */
	uint64_t lost;
};

void map_counts_destroy(struct map_counts *counts);

/* Keeps the counts of a channel that has finished. It ignores a channel that is not a map. */
void map_counts_absorb(struct map_counts *counts, const struct session_config *config,
		       struct channel *channel);
/* Adds one to a key, for a trigger whose condition is not an event. */
void map_counts_increment(struct map_counts *counts, const struct session_config *config,
			  const struct map_config *map, const char *key);

/*
 * Fills the zeroed `ret` with every counter's value since the latest clearing. The counts of a
 * process that has ended are added to the counters without an owner (OWNER_SHARED), or dropped if
 * the map channel has `drops_dead`.
 */
void map_counts_read(struct map_counts *counts, const struct session_config *config,
		     struct channel *const *channels, size_t channel_count, struct map_values *ret);
/* Makes every counter read as zero from now on, without writing to the recorders' tables. */
void map_counts_clear(struct map_counts *counts, const struct session_config *config,
		      struct channel *const *channels, size_t channel_count);

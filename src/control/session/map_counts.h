/* The values of a session's map channels. */
#pragma once

#include "base/string_map.h"
#include "control/session/channel.h"

enum owner_kind { OWNER_KERNEL, OWNER_USER, OWNER_PROCESS, OWNER_SHARED, OWNER_KINDS };

/* As LTTng calls its groups. */
extern const char *const owner_kind_names[OWNER_KINDS];

struct map_value {
	size_t map_index; /* its index among the session's maps */
	enum owner_kind kind;
	uint32_t owner;
	uint32_t cpu;
	const char *key;
	uint64_t count;
};

/* All zeros is empty. */
struct map_counts {
	struct string_map keys; /* by channel and hash; they outlive a clearing */
	struct map key_counts;
	struct string_map carried_values; /* values that no engine has any more, less those that
				      were cleared */
	uint64_t lost;
};

void map_counts_destroy(struct map_counts *counts);

/* Takes over the counts of an engine that has finished. */
void map_counts_absorb(struct map_counts *counts, const struct session_config *config,
		       struct channel *channel);
void map_counts_increment(struct map_counts *counts, const struct session_config *config,
			  const struct map_config *map, const char *key);

/* All since the last clearing, for the caller to free. The keys are borrowed. */
struct map_value *map_counts_read(struct map_counts *counts, const struct session_config *config,
				  struct channel *const *channels, size_t channel_count,
				  size_t *ret_count);
/* The events that could not be counted, since the last clearing. */
uint64_t map_counts_lost(const struct map_counts *counts, struct channel *const *channels,
			 size_t channel_count);
void map_counts_clear(struct map_counts *counts, const struct session_config *config,
		      struct channel *const *channels, size_t channel_count);

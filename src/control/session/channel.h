/* The session that does the work of one channel or map channel, for as long as that stays the same.
 */
#pragma once

#include "control/config/recorder_plan.h"
#include "control/config/trigger_config.h"
#include "record/recorder.h"

/* What one of a map's rules counts under. */
struct map_rule {
	const char *key;
	int formula;  /* that says whether its filter passed, or -1 */
	bool at_exit; /* of a pair alone */
};

struct channel {
	const char *name;
	enum domain domain;
	bool is_map;
	struct text signature; /* equal for two that would do the same */
	struct recorder_plan *plan;
	struct recorder *recorder;  /* NULL before the first start, or with nothing to trace */
	struct map_rule *map_rules; /* for each of the plan's */
	bool is_running;
	uint64_t retired_at; /* when another took over, or 0 */
	uint64_t discarded_before;
	uint64_t discarded_sampled; /* when the monitor last looked */
};

/* These only give it its name and its signature. */
struct channel *channel_from_config(const struct session_config *config,
				    const struct channel_config *channel_config);
struct channel *channel_from_map_config(const struct session_config *config,
					const struct map_config *map,
					const struct trigger_configs *triggers);

struct error *channel_plan(struct channel *channel, const struct session_config *config,
			   const struct trigger_configs *triggers, warning_handler *warn);
/* It begins paused. predecessor may be NULL. */
struct error *channel_open(struct channel *channel, struct output *output,
			   const struct channel *predecessor, warning_handler *warn);
/* Undoes that, if it has never run. */
void channel_close(struct channel *channel);
void channel_run(struct channel *channel, bool runs);
/* The same for a new one, as it retires the old. */
void channel_replace(struct channel *channel, struct channel *old, bool runs);
/* Takes its last events. Its counts can still be read. */
void channel_finish(struct channel *channel);
/* The kernel may go on detaching its programs, until channels_await(). */
void channel_destroy(struct channel *channel);
void channels_await(void);

/* What it and those before it have dropped for want of room. */
uint64_t channel_discarded(const struct channel *channel);

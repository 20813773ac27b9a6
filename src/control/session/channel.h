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

struct engine {
	const char *name;
	enum domain domain;
	bool is_map;
	struct text signature; /* equal for two that would do the same */
	struct plan *plan;
	struct session *session;    /* NULL before the first start, or with nothing to trace */
	struct map_rule *map_rules; /* for each of the plan's */
	bool is_running;
	uint64_t retired_at; /* when another took over, or 0 */
	uint64_t discarded_before;
	uint64_t discarded_sampled; /* when the monitor last looked */
};

/* These only give it its name and its signature. */
struct engine *engine_for_channel(const struct session_config *config,
				  const struct channel_config *channel);
struct engine *engine_for_map(const struct session_config *config, const struct map_config *map,
			      const struct trigger_configs *triggers);

struct error *engine_plan(struct engine *engine, const struct session_config *config,
			  const struct trigger_configs *triggers, warning_handler *warn);
/* It begins paused. predecessor may be NULL. */
struct error *engine_open(struct engine *engine, struct output *output,
			  const struct engine *predecessor, warning_handler *warn);
/* Undoes that, if it has never run. */
void engine_close(struct engine *engine);
void engine_run(struct engine *engine, bool runs);
/* The same for a new one, as it retires the old. */
void engine_replace(struct engine *engine, struct engine *old, bool runs);
/* Takes its last events. Its counts can still be read. */
void engine_finish(struct engine *engine);
/* The kernel may go on detaching its programs, until engines_await(). */
void engine_destroy(struct engine *engine);
void engines_await(void);

/* What it and those before it have dropped for want of room. */
uint64_t engine_discarded(const struct engine *engine);

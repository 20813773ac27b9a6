/*
 * One channel or map channel of a session, as it is set up at one time, with the recorder that
 * carries it out. A change to the channel's rules, contexts or tracked ids makes a new `struct
 * channel`, which replaces the old one (see channel_set.h).
 */
#pragma once

#include "control/config/recorder_plan.h"
#include "control/config/trigger_config.h"
#include "record/replacement.h"

/* Says how the events that one of a map channel's rules selects are counted. */
struct map_rule {
	const char *key; /* a template for map_key_expand() */
	/* The index of the counting key that holds the result of the rule's filter, or -1. */
	int formula;
	bool at_exit; /* the filter needs the exit of a pair, so the entry is not counted */
};

struct channel {
	const char *name;
	enum domain domain;
	bool is_map;
	/* The settings that affect the recorder. Channels with equal signatures record the same. */
	struct text signature;
	struct recorder_plan *plan;
	/* It has no recorder before the session first starts, or if the rules select nothing. */
	struct replaceable_recorder instance;
	struct map_rule *map_rules; /* for a map channel, one for each rule of `plan` */
	uint64_t discarded_before;  /* what channel_discarded() adds to the recorder's own count */
	uint64_t discarded_sampled; /* channel_discarded() at the monitor's latest sample */
};

/* Creates a channel that has only its name and signature. channel_plan() is the next step. */
struct channel *channel_from_config(const struct session_config *config,
				    const struct channel_config *channel_config);
/*
 * Creates a map channel that has only its name and signature. Its rules are those of the `triggers`
 * that count in it. channel_plan() is the next step.
 */
struct channel *channel_from_map_config(const struct session_config *config,
					const struct map_config *map,
					const struct trigger_configs *triggers);

/* Works out the options of the channel's recorder, and finds the kernel events that it selects. */
struct error *channel_plan(struct channel *channel, const struct session_config *config,
			   const struct trigger_configs *triggers, warning_handler *warn);
/*
 * Creates the channel's recorder, paused, unless it has one already or has nothing to trace.
 * `predecessor` is the channel that this one is to replace, or NULL.
 */
struct error *channel_open(struct channel *channel, struct output *output,
			   const struct channel *predecessor, warning_handler *warn);
/* Undoes channel_open() for a channel that has never run, so that it can be opened again. */
void channel_close(struct channel *channel);
/* Stops the channel, and drains its last events. A map channel's counts can still be read. */
void channel_finish(struct channel *channel);
/*
 * Frees a channel. If the kernel will be slow to detach the channel's programs, another thread does
 * the work, and channels_await() waits for that.
 */
void channel_destroy(struct channel *channel);
void channels_await(void);

/*
 * Returns how many events the channel, and the channels that it replaced, have dropped because a
 * buffer was full. The count starts again when the session is cleared.
 */
uint64_t channel_discarded(const struct channel *channel);

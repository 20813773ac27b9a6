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
	const char *key; /* the key, with placeholders that map_key_expand() fills in */
	/*
	 * The recorder counts events by the result of each rule's filter, as it does by a key of
	 * `weft stat --by`. This is the index of the key for this rule's filter, or -1 if the rule
	 * has no filter.
	 */
	int formula;
	bool at_exit; /* the filter needs the exit of a pair, so the entry is not counted */
};

struct channel {
	const char *name;
	enum domain domain;
	bool is_map;
	/*
	 * An encoding of the settings that affect the recorder. A channel need not be replaced by
	 * one with an equal signature, since both record the same.
	 */
	struct text signature;
	struct recorder_plan *plan;
	/*
	 * The channel's recorder. `instance.recorder` is NULL before the session first starts, or
	 * if the rules select nothing.
	 */
	struct replaceable_recorder instance;
	struct map_rule *map_rules; /* for a map channel, one for each rule of `plan` */
	/*
	 * The events that the channels which this one replaced have discarded, less the total at
	 * the latest clearing. channel_discarded() adds it to the recorder's own count.
	 */
	uint64_t discarded_before;
	/* The value of channel_discarded() when monitor.h last sampled the buffers. */
	uint64_t discarded_sampled;
};

/* Creates a channel that has only its name and signature. channel_plan() is the next step. */
struct channel *channel_from_config(const struct session_config *config,
				    const struct channel_config *channel_config);
/*
 * Creates a map channel that has only its name and signature. Its rules are those of the `triggers`
 * that increment one of its keys. channel_plan() is the next step.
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

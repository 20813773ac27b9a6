/*
 * The file that holds a user's triggers, so that they outlive every process. Only the notification
 * daemon writes it. Each trigger is one line of escaped words: its name, the directory in which it
 * was added, and the arguments of `weft add-trigger`. Saved sessions hold the same lines.
 */
#pragma once

#include "control/config/trigger_config.h"

/* Appends a trigger's line to `out`, without a newline. The trigger must have a name. */
void trigger_config_to_line(struct text *out, const struct trigger_config *trigger);
/*
 * Builds a trigger from the three things that are stored: its `name`, which may be NULL, its
 * `directory` and its `words`. The caller destroys `trigger`, even after an error.
 */
struct error *trigger_config_from_words(struct trigger_config *trigger, const char *name,
					const char *directory, const struct strings *words);
/* Parses a stored line. The caller destroys `trigger`, even after an error. */
struct error *trigger_config_from_line(struct trigger_config *trigger, const char *line);

/* Reads all of this user's stored triggers. The caller destroys `ret`, even after an error. */
struct error *trigger_configs_load(struct trigger_configs *ret);
/* Atomically replaces the stored triggers with `lines`, each of which ends with a newline. */
struct error *trigger_configs_store(const struct text *lines);

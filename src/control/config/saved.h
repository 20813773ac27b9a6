/*
 * Reads and writes the files of `weft save` and `weft load`. They are in LTTng's XML format, and
 * the settings that LTTng lacks are in elements whose names begin with weft_. An element that is
 * not understood is refused, never ignored.
 */
#pragma once

#include "control/config/session_config.h"

#define SAVED_SUFFIX ".lttng"
/* Where sessions are saved by default, under the user's home directory. */
#define SAVED_DIRECTORY ".lttng/sessions"

/*
 * The XML element of a struct id_tracker is named after its kind of id, from `tracked_names`,
 * followed by this suffix.
 */
#define SAVED_TRACKER_SUFFIX "_process_attr_tracker"

/* The text of the <type> element for each type of rule. */
extern const char *const saved_rule_types[RULE_TYPES];

struct saved_session {
	struct session_config config;
	bool is_started;
};

struct saved_sessions {
	struct saved_session *sessions;
	size_t count;
	struct strings triggers; /* one line for each trigger, in the form of trigger_store.h */
};

/*
 * Appends a whole file, with one session and the given lines of triggers. It fails if some text has
 * a character that XML cannot hold.
 */
struct error *saved_write(struct text *out, const struct session_config *config, bool is_started,
			  const struct strings *triggers);

/*
 * Parses a file's contents, and adds its sessions and triggers to `saved`. With `skips_triggers`,
 * it ignores the triggers, whether they are in weft's form or in LTTng's.
 */
struct error *saved_read(struct saved_sessions *saved, const char *bytes, size_t size,
			 bool skips_triggers);
void saved_sessions_destroy(struct saved_sessions *saved);

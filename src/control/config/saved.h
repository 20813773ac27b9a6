/* Sessions in files, as LTTng's XML has them. What it has no form for is in elements named weft_*.
 */
#pragma once

#include "control/config/session_config.h"

#define SAVED_SUFFIX ".lttng"
#define SAVED_DIRECTORY ".lttng/sessions"

#define SAVED_TRACKER_SUFFIX "_process_attr_tracker"

extern const char *const saved_rule_types[RULE_TYPES];

struct saved_session {
	struct session_config config;
	bool is_started;
};

struct saved_sessions {
	struct saved_session *sessions;
	size_t count;
	struct strings triggers; /* as lines */
};

struct error *saved_write(struct text *out, const struct session_config *config, bool is_started,
			  const struct strings *triggers);

/* Adds what a file has. With skips_triggers, those in any form are passed over. */
struct error *saved_read(struct saved_sessions *saved, const char *bytes, size_t size,
			 bool skips_triggers);
void saved_sessions_destroy(struct saved_sessions *saved);

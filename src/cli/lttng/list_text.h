/*
 * What `weft list` and `weft status` print for people. Scripts take sessions' names, states and
 * paths and the count of discarded events from it, so those lines are laid out as in LTTng 2.13.
 */
#pragma once

#include "control/session/session.h"

/* Begins a session's entry in the list of all, after its number: "NAME [STATE]" and its output. */
void list_text_summary(struct text *out, const struct session *session);
/* Begins the whole description of a session. */
void list_text_session(struct text *out, const struct session *session);
void list_text_domain(struct text *out, const struct session_config *config, enum domain domain);
void list_text_channel(struct text *out, const struct session *session,
		       const struct channel_config *channel);

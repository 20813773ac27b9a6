/*
 * The text that `weft list` and `weft status` print for people. Scripts take sessions' names,
 * states and paths and the count of discarded events from it, so those lines are laid out as in
 * LTTng 2.13.
 */
#pragma once

#include "control/api/messages.h"

/*
 * Appends a session's entry in the list of all sessions: "NAME [STATE]", its output and its totals.
 */
void list_text_summary(struct text *out, const struct session_info *session);
/* Appends the start of a session's full description, which comes before its domains. */
void list_text_session(struct text *out, const struct session_info *session);
/* Appends a domain's heading, and the ids that the session tracks in that domain. */
void list_text_domain(struct text *out, const struct session_config *config, enum domain domain);
/* Appends a channel's attributes, losses and rules. `channel` must point into `session->config`. */
void list_text_channel(struct text *out, const struct session_info *session,
		       const struct channel_config *channel);

/*
 * Carries out the requests that change a session's configuration, on a draft: a copy of the
 * configuration, which the caller keeps only if the request succeeds.
 */
#pragma once

#include "control/api/messages.h"

/*
 * Changes `draft` as `request` asks, and puts the result in `reply`. After an error, the draft may
 * be partly changed, and must be discarded. The error's code is CONTROL_BAD_MESSAGE if the request
 * is not of a kind that changes a configuration.
 */
struct error *config_handle_request(struct session_config *draft,
				    const struct control_request *request,
				    struct control_reply *reply);

/* Overwrites the settings of `output` that `request` has. It fails if the name is not allowed. */
struct error *snapshot_output_override(struct snapshot_output *output,
				       const struct snapshot_request *request);
/* Fails if the session writes all of its events out, and so has no use for a snapshot output. */
struct error *check_takes_snapshots(const struct session_config *config);

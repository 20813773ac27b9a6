/* Carries out the requests that change a session's configuration, on a draft of it. */
#pragma once

#include "control/api/messages.h"

/*
 * Changes `draft` as `request` asks, and puts the result in `reply`. After an error, the draft may
 * be partly changed, and must be discarded.
 */
typedef struct error *config_change(struct session_config *draft,
				    const struct control_request *request,
				    struct control_reply *reply);

/* Has an entry for each kind of request that changes the configuration, and NULL for the others. */
extern config_change *const config_changes[REQUEST_KINDS];

/* Overwrites the settings of `output` that `request` has. It fails if the name is not allowed. */
struct error *snapshot_output_override(struct snapshot_output *output,
				       const struct snapshot_request *request);
/* Fails if the session writes all of its events out, and so has no use for a snapshot output. */
struct error *check_takes_snapshots(const struct session_config *config);

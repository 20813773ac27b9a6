/* Takes the snapshots of a session whose channels are in flight-recorder mode. */
#pragma once

#include "control/session/channel_set.h"

/*
 * Writes the events that the channels' buffers hold to a new directory under `output->path`, and
 * leaves them in the buffers. `*next_number` ends the directory's name, and is increased. On
 * success, `*ret` is the directory's path, which the caller frees.
 */
struct error *snapshot_record(struct channel_set *channels, const struct snapshot_output *output,
			      unsigned *next_number, char **ret);

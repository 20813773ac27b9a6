/* What a record of lost events (an event whose `type` is NULL) means for the events around it. */
#pragma once

#include "ctf/read/decoder.h"
#include "event/loss.h"

/*
 * Returns whether a loss may have included a context switch, or only one of a pair's entry and
 * exit. The events on either side of such a loss cannot safely be matched.
 */
static inline bool loss_leaves_gap(const struct event *loss)
{
	// The counts of these causes are upper bounds, or cover a call's entry and exit alike.
	return loss->loss_cause != LOSS_SKIPPED && loss->loss_cause != LOSS_UNREADABLE &&
	       loss->loss_cause != LOSS_NO_STATE && loss->loss_cause != LOSS_MISSED_RETURN;
}

/* Returns the wall time up to which the lost events may have happened. */
static inline int64_t loss_end(const struct event *loss)
{
	return (int64_t)((uint64_t)loss->wall_time + loss->loss_duration);
}

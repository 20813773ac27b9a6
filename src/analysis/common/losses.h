/* What a loss in a trace means for the events around it. */
#pragma once

#include "ctf/read/decoder.h"
#include "event/loss.h"

/* Whether a loss can have taken half of a pair, or a switch. */
static inline bool loss_leaves_gap(const struct event *loss)
{
	// These are upper bounds, or take both halves of a pair.
	return loss->loss_cause != LOSS_SKIPPED && loss->loss_cause != LOSS_UNREADABLE &&
	       loss->loss_cause != LOSS_NO_STATE && loss->loss_cause != LOSS_MISSED_RETURN;
}

static inline int64_t loss_end(const struct event *loss)
{
	return (int64_t)((uint64_t)loss->wall_time + loss->loss_duration);
}

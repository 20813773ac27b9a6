#include "output/totals.h"

struct totals totals_since(struct totals now, const struct totals *before)
{
	now.events -= before->events;
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		now.lost[loss] -= before->lost[loss];
	now.all_lost -= before->all_lost;
	now.truncated -= before->truncated;
	now.unreadable -= before->unreadable;
	now.stacks -= before->stacks;
	now.unnamed -= before->unnamed;
	now.state_dump_events -= before->state_dump_events;
	now.clamped -= before->clamped;
	now.unbinned -= before->unbinned;
	now.deleted -= before->deleted;
	return now;
}

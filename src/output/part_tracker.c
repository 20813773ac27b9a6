#include "output/part_tracker.h"

#include <sys/param.h>

#include "ctf/common/format.h"
#include "ctf/sidecar/account.h"
#include "output/trace_clock.h"

void part_tracker_mark_end(struct part_tracker *part)
{
	if (!part->marked_end)
		part->marked_end = trace_clock_read();
}

void part_tracker_mark_kill(struct part_tracker *part)
{
	uint64_t now = trace_clock_read();
	if (!part->killed_at || now - part->killed_at > KILL_WINDOW_NS)
		part->killed_at = now;
}

uint64_t part_tracker_find_end(const struct part_tracker *part, uint64_t time, uint64_t paused_at,
			       uint64_t last_event)
{
	// The rings may still hold events of any time after this chunk's last.
	if (part->ends_for_size)
		time = 0;
	if (part->marked_end)
		time = MIN(time, part->marked_end);
	if (paused_at)
		time = MIN(time, paused_at);
	return MAX(MAX(time, last_event), part->begin);
}

uint64_t part_tracker_count_events(const struct part_tracker *part, const struct totals *now)
{
	struct totals gained = totals_since(*now, &part->before);
	// Where parts are deleted whole, only trimming takes events out of the open one.
	return gained.events - (part->deletes_whole_parts ? part->trimmed_events : gained.deleted);
}

void part_tracker_format_account(const struct part_tracker *part, const struct totals *now,
				 uint64_t end, bool is_continued, struct text *out)
{
	struct totals gained = totals_since(*now, &part->before);
	struct part_account account = {
		.recorded = part_tracker_count_events(part, now),
		.deleted = part->deletes_whole_parts ? now->deleted : gained.deleted,
		.truncated = gained.truncated,
		.clamped = gained.clamped,
		.unreadable = gained.unreadable,
		.lost_stacks = gained.stacks,
		.unnamed_threads = gained.unnamed,
		.begin = part->begin,
		.end = end,
		.killed_at = part->killed_at,
		.is_continued = is_continued,
	};
	memcpy(account.lost, gained.lost, sizeof(account.lost));
	part_account_format(out, &account);
}

void part_tracker_close(struct part_tracker *part)
{
	// A chunk that merely filled up was not the part whose end was marked.
	if (!part->ends_for_size)
		part->marked_end = 0;
	part->ends_for_size = false;
	part->trimmed_events = 0;
}

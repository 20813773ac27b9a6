/*
 * Tracks what belongs to the open part of a recording: when the part begins and ends, and which of
 * the recording's counts fall within it. From those it makes the part's account. Times are by the
 * trace clock.
 */
#pragma once

#include "base/text.h"
#include "output/totals.h"

/* To set up a tracker, set the first two members and zero the rest. */
struct part_tracker {
	/* Whether a size limit deletes whole old parts, rather than files of the open part. */
	bool deletes_whole_parts;
	uint64_t begin; /* when the open part begins */

	struct totals before;	 /* the recording's totals when the open part began */
	uint64_t trimmed_events; /* the events trimmed from the part as it was being closed */
	uint64_t marked_end;	 /* when part_tracker_mark_end() was called, or 0 */
	uint64_t killed_at;	 /* when the traced programs were killed, or 0 */
	/*
	 * Whether the part is about to be closed because it is full or failing. Such a part ends at
	 * its last event.
	 */
	bool ends_for_size;
};

/*
 * Notes the current time as the end of the next part to be closed, however long its events take to
 * write. Only the first call for a part counts.
 */
void part_tracker_mark_end(struct part_tracker *part);
/*
 * Notes that the traced programs are being killed now. A further call within KILL_WINDOW_NS, which
 * is a few seconds, counts as the same kill and keeps the earlier time.
 */
void part_tracker_mark_kill(struct part_tracker *part);

/*
 * Returns when the open part ends if it is closed at `time`. `paused_at` is the start of a pause
 * that has not ended, or 0. The end is never before `last_event`, the time of the latest event.
 */
uint64_t part_tracker_find_end(const struct part_tracker *part, uint64_t time, uint64_t paused_at,
			       uint64_t last_event);
/* Returns how many events the open part holds, given the recording's totals. */
uint64_t part_tracker_count_events(const struct part_tracker *part, const struct totals *now);
/* Appends the open part's account. `is_continued` says that the recording goes on after `end`. */
void part_tracker_format_account(const struct part_tracker *part, const struct totals *now,
				 uint64_t end, bool is_continued, struct text *out);
/* Forgets what applied only to the part that has just been closed. */
void part_tracker_close(struct part_tracker *part);

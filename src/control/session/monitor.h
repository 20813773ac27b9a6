/*
 * Tests the conditions of triggers that are about a session itself: how full a channel's buffers
 * are, how much the session has written, and its rotations. When a condition becomes true, the
 * monitor reports it to the notification daemon, which carries out the actions.
 */
#pragma once

#include "base/string_map.h"
#include "control/session/channel_set.h"

/* The monitor of one session. Set `channels`, and zero the rest. */
struct monitor {
	struct channel_set *channels;
	uint64_t next_sample; /* the CLOCK_MONOTONIC time of the next sample, or UINT64_MAX */
	/* The names of the triggers whose conditions were true at the latest sample. */
	struct string_map true_conditions;
};

/*
 * Samples the conditions if a monitor timer has expired. A trigger fires only when its condition
 * changes from false to true. Returns the CLOCK_MONOTONIC time of the next sample.
 */
uint64_t monitor_sample(struct monitor *monitor, uint64_t now);
/* Makes the next call of monitor_sample() take a sample, whatever the timers say. */
void monitor_sample_soon(struct monitor *monitor);
/* Returns whether the conditions are being sampled at all. */
bool monitor_is_active(const struct monitor *monitor);
/*
 * A buffer that has discarded events since the last sample counts as full. This makes the next
 * sample ignore the events that have been discarded so far.
 */
void monitor_ignore_past_discards(struct monitor *monitor);

/*
 * Fires the triggers whose `condition` is the start or the end of this session's rotation. `chunk`
 * counts the chunks archived before. `path` is NULL at the start, and the archived chunk at the
 * end.
 */
void monitor_report_rotation(const struct channel_set *channels, enum condition condition,
			     unsigned chunk, const char *path);

void monitor_destroy(struct monitor *monitor);

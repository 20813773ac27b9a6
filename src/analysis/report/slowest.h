/*
 * Keeps each pair's slowest instances while a trace is read, and chooses those that a report lists.
 */
#pragma once

#include "analysis/report/model.h"

/*
 * Adds `instance` to the pair's slowest, and drops the shortest of them if the list is full. Its
 * duration must be at least `pair->threshold`, and --slowest must not be 0. `exit` is the event
 * that ended the instance, or NULL if it is unfinished.
 */
void report_keep_slow(struct report *report, struct pair_stats *pair,
		      const struct pair_instance *instance, const struct event *exit);

/*
 * Fills `report->slowest` with the longest instances of all pairs. Each pair's own slowest is
 * preferred unless it is far shorter than the longest, so that a pair which is always long leaves
 * room for others. If there are other pairs, the only system call listed is one that seems stuck.
 */
void report_choose_slowest(struct report *report);

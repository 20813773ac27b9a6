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
 * Fills `report->slowest` with the longest instances of all pairs. The slowest instance of each
 * pair gets a place first, so that one pair which is always long cannot take every place, unless
 * that instance is over a thousand times shorter than the longest. If there are pairs other than
 * system calls, at most one system call is listed: an unfinished one that has lasted longer than
 * all the others listed.
 */
void report_choose_slowest(struct report *report);

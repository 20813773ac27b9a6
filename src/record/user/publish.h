/*
 * Builds a recorder's description: its rules, scope and buffer sizes, in the form that applications
 * read.
 */
#pragma once

#include "record/common/recording.h"
#include "runtime/shm/control_page.h"

/*
 * Fills in a zeroed description, except for the processes of a -p or --cgroup scope. This also
 * chooses the sizes of the rings, for which `room` bytes are free in the run directory.
 */
struct error *recorder_desc_init(struct recorder_desc *desc, const struct recording *recording,
				 const struct recorder_options *options, uint64_t room);
/* Replaces the description's rules. If they do not fit, it fails and changes nothing. */
struct error *recorder_desc_set_rules(struct recorder_desc *desc, const struct rules *rules);
/* Copies the processes and the cgroup of a -p or --cgroup scope from its tracker. */
void recorder_desc_set_scope(struct recorder_desc *desc, const struct process_tracker *tracker);

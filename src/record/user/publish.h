/* Puts what a user asked for in the form that applications read. */
#pragma once

#include "record/common/recorder_config.h"
#include "runtime/shm/control_page.h"

/* Copies the recorder's own settings that applications need too. */
void posting_set_config(struct posting *posting, const struct recorder_config *config);
/* Leaves those, the clock, and the members of a -p or --cgroup scope. room is the run folder's. */
struct error *posting_init(struct posting *posting, const struct session_options *options,
			   uint64_t room);
/* After a failure it is as it was. */
struct error *posting_set_rules(struct posting *posting, const struct rules *rules);

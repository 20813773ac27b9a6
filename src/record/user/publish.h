/* Puts what a user asked for in the form that applications read. */
#pragma once

#include "record/common/recorder_config.h"
#include "runtime/shm/control_page.h"

/* Copies the recorder's own settings that applications need too. */
void recorder_desc_set_config(struct recorder_desc *desc, const struct recorder_config *config);
/* Leaves those, the clock, and the members of a -p or --cgroup scope. room is the run directory's.
 */
struct error *recorder_desc_init(struct recorder_desc *desc, const struct recorder_options *options,
				 uint64_t room);
/* After a failure it is as it was. */
struct error *recorder_desc_set_rules(struct recorder_desc *desc, const struct rules *rules);

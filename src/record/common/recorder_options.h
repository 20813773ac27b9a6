/* The options from which a recorder is created: what to trace, and where the events go. */
#pragma once

#include "base/units.h"
#include "output/output.h"
#include "rule/rule.h"
#include "target/scope_options.h"

struct recorder_options {
	struct rules rules;
	/* The kernel events that the rules have selected, or NULL if no rule is for the kernel. */
	struct kernel_catalog *kernel;
	/* The same catalog if it has probes that are patched into the code, and otherwise NULL. */
	struct kernel_catalog *patched;
	struct scope_options scope;
	/*
	 * Where the trace goes. An output of the form OUTPUT_SNAPSHOTS makes a flight recorder,
	 * whose rings are not drained.
	 */
	struct output_options output;
	bool discards; /* a flight recorder's full ring drops the new event, and not the oldest */
	bool starts_paused;
	struct contexts contexts;
	uint64_t buffer_size; /* the bytes in each ring, or 0 for the default */
	bool fast_clock;      /* applications stamp events with the processor's cycle counter */
	uint64_t block_ns;    /* how long an application may wait for room in a full ring, or 0 */

	/* The next members are for a channel of a session, and are otherwise zero. */
	struct output *shared_output; /* the session's output, which is used instead of `output` */
	const char *channel;
	struct file_limits file_limits;

	/* recorder_options_set_predecessor() sets the next two members. */
	uint64_t replaces; /* the id of the recorder that this one replaces, or 0 */
	/* The id of the first in the chain of recorders that have replaced each other. */
	uint64_t lineage;
};

/* Shows the user a warning while the recorder goes on, and frees the warning. */
typedef void warning_handler(struct error *warning);

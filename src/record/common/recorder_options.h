/* What a user asks of a session. */
#pragma once

#include "base/units.h"
#include "output/output.h"
#include "rule/rule.h"
#include "target/scope_options.h"

struct recorder_options {
	struct rules rules;
	struct kernel_catalog *kernel; /* settled, or NULL if no rule is for the kernel */
	struct scope_options scope;
	struct output_options output; /* with snapshots, the rings are not drained */
	bool discards; /* and then, when they are full, they keep the oldest events */
	bool starts_paused;
	struct contexts contexts;
	uint64_t buffer_size; /* 0 to choose one */
	bool fast_clock;
	uint64_t block_ns;

	/* For a channel of a background session. */
	struct output *shared_output;
	const char *channel;
	struct file_limits file_limits;
	uint64_t replaces; /* a session's id, or 0 */
	uint64_t lineage;
};

/* Tells the user something while the session goes on. Takes the error. */
typedef void warning_handler(struct error *warning);

/* Traces the kernel for a session: from a catalog's selected points to records in rings. */
#pragma once

#include "bpf/count.h"
#include "kernel/catalog.h"

struct tracer_options {
	struct kernel_catalog *catalog;
	const struct rules *rules;
	const struct contexts *contexts;
	struct scope_request scope;
	struct geometry geometry;
	bool overwrites;
	bool starts_paused;
};

struct tracer {
	struct tracer_options options;
	struct kernel_memory memory;
	struct hooks hooks;
	struct count_tables counts;
	uint64_t misses;
	struct map probed;	/* with -p, the processes that have the probes in files */
	uint64_t new_processes; /* that have been seen to */
};

/*
 * Attaches all the programs, which write nothing yet. A point that only a wildcard selected, and
 * that cannot be attached, is left out with a warning. The tracer must stay where it is, and be
 * destroyed after a failure too.
 */
struct error *tracer_init(struct tracer *tracer, const struct tracer_options *options,
			  void (*warn)(struct error *warning));
void tracer_destroy(struct tracer *tracer);

/*
 * Switches the programs on, and appends the records of the state to start from. With a command, a
 * child that has yet to exec, it also gives the gate that this must open.
 */
struct error *tracer_begin(struct tracer *tracer, pid_t command, struct text *state,
			   struct scope_gate *thread_bit);
struct error *tracer_dump_state(const struct tracer *tracer, struct text *state);
/* Switches them off, or on again. */
void tracer_switch(struct tracer *tracer, bool on);

/* How many more times the kernel has skipped a program. */
uint64_t tracer_take_misses(struct tracer *tracer);
/* Whether a new task may not have been given its creator's place in the scope. */
bool tracer_missed_tasks(const struct tracer *tracer);

/* With -p, gives the probes in files to processes that have begun. Cheap if none has. */
struct error *tracer_follow(struct tracer *tracer);

/* Forgets the calls of tasks that have ended, and gives how many of their returns the kernel
 * missed. */
uint64_t tracer_sweep_calls(struct tracer *tracer);

/*
 * The kernel tracer of one recorder. It attaches eBPF programs for the selected sites of a catalog,
 * and those write records to per-CPU rings or add to counts. The recorder reads both through
 * `memory` and `counts`.
 */
#pragma once

#include "bpf/count.h"
#include "kernel/catalog.h"
#include "kernel/confinement.h"

struct tracer_options {
	/*
	 * The sites to trace. The catalog is borrowed, and must have been through
	 * kernel_catalog_finalise().
	 */
	struct kernel_catalog *catalog;
	const struct rules *rules;
	const struct contexts *contexts; /* the contexts to record with each event */
	struct scope_request scope;
	struct buffer_geometry geometry; /* the CPUs to trace, and the size of their rings */
	bool overwrites; /* full rings overwrite their oldest packets, as in a flight recorder */
	bool starts_paused;
};

struct tracer {
	struct tracer_options options;
	struct kernel_memory memory;
	struct hooks hooks;
	struct count_tables counts;
	uint64_t misses; /* the number of skipped runs that tracer_take_misses() has reported */
	struct confinement confinement;
};

/*
 * Attaches all the programs, which write nothing until tracer_begin(). If a site that only a
 * wildcard selected cannot be attached, it is left out with a warning. The tracer must not be
 * moved, and the caller destroys it after a failure too.
 */
struct error *tracer_init(struct tracer *tracer, const struct tracer_options *options,
			  void (*warn)(struct error *warning));
void tracer_destroy(struct tracer *tracer);

/*
 * Switches the programs on, unless the tracer starts paused, and appends the records of the state
 * dump to `state`. `command` is 0, or a child that has yet to exec. For such a child this sets
 * `thread_bit` to the bit that the child must set to enter the scope.
 */
struct error *tracer_begin(struct tracer *tracer, pid_t command, struct text *state,
			   struct scope_bit *thread_bit);
/* Appends to `state` the records that describe the threads in scope and the disks. */
struct error *tracer_dump_state(const struct tracer *tracer, struct text *state);
/* Pauses or resumes tracing. The programs stay attached. */
void tracer_set_enabled(struct tracer *tracer, bool on);

/*
 * Returns how often, since the last call, the kernel has skipped a program that records events
 * because another program was running.
 */
uint64_t tracer_take_misses(struct tracer *tracer);
/*
 * Returns whether the kernel has ever skipped the program that passes the scope on to new tasks. If
 * so, some task may be wrongly inside or outside the scope.
 */
bool tracer_missed_tasks(const struct tracer *tracer);

/*
 * Places the uprobes in the tasks in scope that have come to need them. Call this regularly once
 * tracing has begun; it is cheap if there is no such task.
 */
struct error *tracer_follow_new_tasks(struct tracer *tracer);

/*
 * Removes the probed calls of tasks that have ended from the table of calls in progress. Returns
 * how many of those calls had a return that the kernel missed.
 */
uint64_t tracer_sweep_calls(struct tracer *tracer);

/*
 * Counts perf events, such as cycles or page faults, for `weft stat --counter`. The counters cover
 * the same scope as the traced events, and their counts go into the same table.
 */
#pragma once

#include "count/counts.h"
#include "event/perf_event.h"
#include "record/common/recorder_options.h"

/* One perf event, which is opened once for each thread or CPU that it counts on. */
struct perf_count {
	char *name; /* the event's name, as the user wrote it */
	struct perf_event_spec spec;
	struct perf_descriptor {
		int fd;
		int cpu; /* -1 if the descriptor follows a task on all CPUs */
	} * descriptors;
	size_t descriptor_count;
	/*
	 * The user has permission to count only in user space, so what happens in the kernel is
	 * left out.
	 */
	bool lacks_kernel;
};

/* A zeroed struct has no counters. */
struct perf_counts {
	struct perf_count *items;
	size_t count;
	/*
	 * Some event had a hardware counter for only part of the time, so its count is an estimate.
	 */
	bool is_scaled;
};

/* Adds the perf events that `list` names, with commas between them. It does not open them. */
struct error *perf_counts_add(struct perf_counts *counts, const char *list);
void perf_counts_destroy(struct perf_counts *counts);

/*
 * Opens the counters on `scope`. `command` is a child that has yet to exec, whose counting begins
 * at its exec, or 0 if the scope has no command. With `by_cpu`, each CPU is counted separately.
 */
struct error *perf_counts_open(struct perf_counts *counts, const struct scope_options *scope,
			       pid_t command, bool by_cpu);
/* Adds each counter's total since it was opened to `into`. */
void perf_counts_read(struct perf_counts *counts, struct counts *into);
/*
 * Closes the descriptors, and keeps the list of events so that they can be opened for another run.
 */
void perf_counts_close(struct perf_counts *counts);

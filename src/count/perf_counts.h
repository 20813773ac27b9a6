/* Counts perf events over a scope, for the same table as a session's events. */
#pragma once

#include "count/counts.h"
#include "event/perf_event.h"
#include "record/common/recorder_options.h"

struct perf_count {
	char *name;
	struct perf_event_spec spec;
	struct perf_descriptor {
		int fd;
		int cpu; /* or -1 */
	} * descriptors;
	size_t descriptor_count;
	bool lacks_kernel; /* this user may count only in programs' own code */
};

struct perf_counts {
	struct perf_count *items;
	size_t count;
	bool is_scaled; /* one has had its counter for only part of the time */
};

/* Takes a list of names. */
struct error *perf_counts_add(struct perf_counts *counts, const char *list);
void perf_counts_destroy(struct perf_counts *counts);

/* command is a child that has yet to exec, or 0 for another scope. */
struct error *perf_counts_open(struct perf_counts *counts, const struct scope_options *scope,
			       pid_t command, bool by_cpu);
void perf_counts_read(struct perf_counts *counts, struct counts *into);
void perf_counts_close(struct perf_counts *counts);

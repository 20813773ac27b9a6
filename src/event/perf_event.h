/* Parses the names that perf and LTTng give to the kernel's perf events, and opens those events. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

/* Identifies a perf event, by the `type` and the three `config` words of a perf_event_attr. */
struct perf_event_spec {
	uint32_t type;
	uint64_t config[3];
	char pmu[64]; /* the PMU's directory name in sysfs, or "" if the user named no PMU */
};

/*
 * Parses the name of a perf event. It may be generic, as "page-faults" and "L1-dcache-load-misses"
 * are; raw, as in "r1a8"; or specific to a PMU, as in "msr/tsc/" and "cpu/event=0x3c,umask=1/".
 */
struct error *perf_event_spec_parse(const char *name, struct perf_event_spec *ret);

/*
 * Splits the next item off a comma-separated list of perf events, in place, and returns it. Commas
 * between a PMU's slashes do not end an item. `*rest` becomes NULL after the last item.
 */
char *perf_list_next(char **rest);

/* Returns the name of the `nth` generic perf event, counted from 0, or NULL after the last. */
const char *perf_event_spec_name(size_t nth);

/* Returns attributes for perf_open() that select the event, with all other settings zero. */
struct perf_event_attr perf_event_spec_attributes(const struct perf_event_spec *spec);

/* Returns whether the event is cpu-clock or task-clock, which count nanoseconds. */
bool perf_event_spec_is_clock(const struct perf_event_spec *spec);

/* Calls perf_event_open(2). Returns a close-on-exec descriptor, or -1 with errno set. */
int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu);

/*
 * Returns an error that tells the user why perf_open() failed with the errno value `code`, and what
 * to do about it. `name` is the event's name as the user typed it.
 */
struct error *perf_open_error(const struct perf_event_spec *spec, const char *name, int code);

/* The kernel's perf events, by the names that perf and LTTng give them. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

struct perf_event_spec {
	uint32_t type;
	uint64_t config[3];
	char unit[64]; /* its PMU's directory in sysfs, if it was named by that */
};

/* "page-faults", "L1-dcache-load-misses", "r1a8", "msr/tsc/" or "cpu/event=0x3c,umask=1/". */
struct error *perf_event_spec_parse(const char *name, struct perf_event_spec *ret);

/* As strsep() at a comma, but for those between a PMU's slashes. */
char *perf_list_next(char **rest);

/* The nth of the names that need no PMU's, or NULL. */
const char *perf_event_spec_name(size_t nth);

struct perf_event_attr perf_event_spec_attributes(const struct perf_event_spec *spec);
bool perf_event_spec_is_clock(const struct perf_event_spec *spec);

/* Gives a descriptor, or -1 with errno. */
int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu);
/* Why that failed, and what to do. */
struct error *perf_explain(const struct perf_event_spec *spec, const char *name, int code);

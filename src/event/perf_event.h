/* The kernel's perf events, by the names that perf and LTTng give them. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

struct perf_choice {
	uint32_t type;
	uint64_t config[3];
	char unit[64]; /* its PMU's folder in sysfs, if it was named by that */
};

/* "page-faults", "L1-dcache-load-misses", "r1a8", "msr/tsc/" or "cpu/event=0x3c,umask=1/". */
struct error *perf_choice_parse(const char *name, struct perf_choice *ret);

/* As strsep() at a comma, but for those between a PMU's slashes. */
char *perf_list_next(char **rest);

/* The nth of the names that need no PMU's, or NULL. */
const char *perf_choice_name(size_t nth);

struct perf_event_attr perf_choice_attributes(const struct perf_choice *choice);
bool perf_choice_is_clock(const struct perf_choice *choice);

/* Gives a descriptor, or -1 with errno. */
int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu);
/* Why that failed, and what to do. */
struct error *perf_explain(const struct perf_choice *choice, const char *name, int code);

/*
 * Decides whether a seccomp filter lets the agent work. A filter may kill the process for a system
 * call that the program itself never makes, so the agent reads each before it is installed.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * Returns whether the filter is sure to allow each of the agent's system calls, whatever its
 * arguments, or only to fail one that may fail. `reads_counters` adds those of perf counters.
 */
bool seccomp_filter_allows_agent(const struct sock_filter *code, size_t length,
				 bool reads_counters);

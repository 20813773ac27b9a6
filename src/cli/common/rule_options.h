/* The options with which weft's own commands choose events, and the parser for lists of PIDs. */
#pragma once

#include "base/options.h"

/*
 * An option's `apply` function (base/options.h) that adds PIDs, separated by commas, to a `struct
 * number_list`.
 */
struct error *option_pids(void *target, const char *value);

/*
 * The tables for -e with its filters, exclusions and levels; for probes; and for call stacks. The
 * options of each table fill in a `struct rules`.
 */
extern const struct option rule_options[], probe_options[], stack_options[];

/* The options that several commands have. */
#pragma once

#include "base/options.h"

/* For a struct numbers. */
struct error *option_pids(void *target, const char *value);

/* -e and what qualifies it. The state is a struct rules. */
extern const struct option rule_options[];
extern const struct option probe_options[];
extern const struct option stack_options[];

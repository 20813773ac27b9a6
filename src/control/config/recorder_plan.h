/* Turns rules as users gave them into the options of a session on all processes. */
#pragma once

#include "control/config/session_config.h"
#include "kernel/catalog.h"
#include "record/common/recorder_options.h"

struct recorder_plan {
	struct recorder_options options;
	struct context_options contexts;
	struct kernel_catalog catalog;
	bool has_catalog;
	struct strings strings;	  /* that the options borrow */
	struct numbers new_rules; /* the rules that are worth a warning */
};

struct recorder_plan *recorder_plan_create(enum recorder_mode mode);
void recorder_plan_destroy(struct recorder_plan *plan);
/* A copy that lasts as long as it does. */
const char *recorder_plan_copy_string(struct recorder_plan *plan, const char *text);

/* Adds one rule, of what the config selects in these domains: a bit for each. trackers may be NULL.
 */
struct error *recorder_plan_add_rule(struct recorder_plan *plan, const struct rule_config *config,
				     unsigned domains,
				     const struct id_tracker trackers[TRACKED_KINDS]);
/* Finds the kernel's events. */
struct error *recorder_plan_resolve(struct recorder_plan *plan, warning_handler *warn);
bool recorder_plan_is_empty(const struct recorder_plan *plan);

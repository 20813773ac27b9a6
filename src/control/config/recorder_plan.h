/* Turns rules as users gave them into the options of a session on all processes. */
#pragma once

#include "control/config/session_config.h"
#include "kernel/catalog.h"
#include "record/common/recorder_options.h"

struct plan {
	struct session_options options;
	struct context_choice contexts;
	struct kernel_catalog catalog;
	bool has_catalog;
	struct strings texts; /* that the options borrow */
	struct numbers news;  /* the rules that are worth a warning */
};

struct plan *plan_create(enum action action);
void plan_destroy(struct plan *plan);
/* A copy that lasts as long as it does. */
const char *plan_keep(struct plan *plan, const char *text);

/* Adds one rule, of what the config selects in these domains: a bit for each. trackers may be NULL.
 */
struct error *plan_add_rule(struct plan *plan, const struct rule_config *config, unsigned domains,
			    const struct tracker trackers[TRACKED_KINDS]);
/* Finds the kernel's events. */
struct error *plan_settle(struct plan *plan, warning_handler *warn);
bool plan_is_empty(const struct plan *plan);

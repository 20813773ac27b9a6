/*
 * Turns the rules of a channel or of triggers into the options of a recorder that traces all
 * processes. Create a plan, add its rules, and resolve it. The plan owns everything that its
 * options point to, so it must outlive the recorder.
 */
#pragma once

#include "control/config/session_config.h"
#include "kernel/catalog.h"
#include "record/common/recorder_options.h"

struct recorder_plan {
	struct recorder_options options;
	struct context_options contexts; /* the contexts to add; set them before resolving */
	struct kernel_catalog catalog;	 /* the selected kernel events, if `has_catalog` is set */
	bool has_catalog;
	struct strings strings; /* the strings that `options` points to */
	/* The indexes of the rules that the user has just given, which have `is_new` set. */
	struct number_list new_rules;
};

struct recorder_plan *recorder_plan_create(enum recorder_mode mode);
void recorder_plan_destroy(struct recorder_plan *plan);
/* Returns a copy of `text` that lasts until the plan is destroyed. */
const char *recorder_plan_copy_string(struct recorder_plan *plan, const char *text);

/*
 * Adds exactly one rule, which selects what `config` selects within `domains`, a set of
 * DOMAIN_BIT(). Unless `trackers` is NULL, the rule is also limited to the processes whose ids the
 * trackers let pass.
 */
struct error *recorder_plan_add_rule(struct recorder_plan *plan, const struct rule_config *config,
				     unsigned domains,
				     const struct id_tracker trackers[TRACKED_KINDS]);
/*
 * Completes the options after the last rule has been added, and finds the kernel events that the
 * rules select. It warns of problems with those events only if the user has just given one of the
 * rules (`new_rules`).
 */
struct error *recorder_plan_resolve(struct recorder_plan *plan, warning_handler *warn);
/* Returns whether a resolved plan selects nothing, and so needs no recorder. */
bool recorder_plan_is_empty(const struct recorder_plan *plan);

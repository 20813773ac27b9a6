#include "control/config/recorder_plan.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "record/recorder.h"
#include "rule/rule_check.h"

struct recorder_plan *recorder_plan_create(enum recorder_mode mode)
{
	struct recorder_plan *plan = xcalloc(1, sizeof(*plan));
	plan->options = (struct recorder_options){ RULES_INIT, .scope.kind = SCOPE_ALL };
	plan->options.rules.mode = mode;
	plan->contexts.no_defaults = mode != RECORDER_NOTIFIES;
	if (mode != RECORDER_RECORDS)
		plan->options.output =
			(struct output_options){ OUTPUT_IN_MEMORY,
						 .reader = reader_create(NULL, NULL) };
	return plan;
}

void recorder_plan_destroy(struct recorder_plan *plan)
{
	if (!plan)
		return;
	if (plan->has_catalog)
		kernel_catalog_destroy(&plan->catalog);
	if (plan->options.output.reader)
		reader_destroy(plan->options.output.reader);
	rules_destroy(&plan->options.rules);
	strings_destroy(&plan->strings);
	free(plan->new_rules.items);
	free(plan);
}

const char *recorder_plan_copy_string(struct recorder_plan *plan, const char *text)
{
	strings_add(&plan->strings, text);
	return plan->strings.items[plan->strings.count - 1];
}

static struct error *format_user_probe(const struct rule_config *config, char **ret)
{
	struct user_location parts;
	struct error *err = user_location_parse(config->location, &parts);
	if (err)
		return err;
	scoped_free char *path = probe_quote_file(parts.path, false);
	*ret = parts.provider ?
		       xasprintf("usdt:%s:%s:%s", path, parts.provider, parts.symbol) :
		       xasprintf("%s:%s:%s",
				 config->type == RULE_USER_FUNCTION ? "uretprobe" : "uprobe", path,
				 parts.symbol);
	free(parts.path);
	return NULL;
}

static struct error *format_selector(const struct rule_config *config, bool is_kernel, char **ret)
{
	if (config->type == RULE_USER_PROBE || config->type == RULE_USER_FUNCTION)
		return format_user_probe(config, ret);
	if (config->type == RULE_PROBE || config->type == RULE_FUNCTION)
		*ret = xasprintf("%s:%s", config->type == RULE_PROBE ? "kprobe" : "kretprobe",
				 config->location);
	else if (config->type == RULE_SELECTOR || !is_kernel)
		*ret = xstrdup(config->type == RULE_SELECTOR ? config->name : "*");
	else
		*ret = xasprintf("%s:%s", config->type == RULE_SYSCALL ? "syscall" : "kernel",
				 config->name);
	return NULL;
}

/*
 * Adds a pattern in LTTng's form, which is matched against an event's whole name. As in LTTng, a
 * pattern that can match nothing is accepted.
 */
static struct error *add_whole_name_pattern(struct text *list, const char *pattern)
{
	text_printf(list, "%s\n", pattern);
	return *pattern && !strchr(pattern, '\n') && strlen(pattern) <= EVENT_NAME_MAX ?
		       NULL :
		       error_usage("'%.300s' cannot be an event's name", pattern);
}

static struct error *set_names(struct rules *rules, const struct rule_config *config,
			       bool is_kernel)
{
	struct rule *rule = &rules->items[rules->count - 1];
	bool matches_whole_name = config->type == RULE_TRACEPOINT && !is_kernel;
	rule->names.applications.length = matches_whole_name ? 0 : rule->names.applications.length;
	struct error *err = matches_whole_name ? add_whole_name_pattern(&rule->names.applications,
									config->name) :
						 NULL;
	for (size_t i = 0; i < config->exclusions.count && !err; i++)
		err = matches_whole_name ? add_whole_name_pattern(&rule->exclusions.applications,
								  config->exclusions.items[i]) :
					   rules_add_exclusions(rules, config->exclusions.items[i]);
	if (!err && config->phase)
		err = rules_add_exclusions(rules, config->phase == PHASE_ENTRY ? "*syscall_exit_*" :
										 "*syscall_entry_"
										 "*");
	const char *event_name = config->event_name ? config->event_name :
				 config->location   ? config->name :
						      NULL;
	if (!err && event_name)
		err = rules_name_event(rules, event_name);
	for (size_t i = 0; i < config->fetches.count && !err; i++)
		err = rules_add_fetch(rules, config->fetches.items[i]);
	return err;
}

/* Drops the patterns of the domains that are not wanted, and makes probes' paths absolute. */
static void keep_domains(struct patterns *names, unsigned domains, const char *directory)
{
	if (!(domains & DOMAIN_BIT(DOMAIN_APPLICATIONS)))
		names->applications.length = 0;
	if (!(domains & DOMAIN_BIT(DOMAIN_KERNEL))) {
		names->kernel.length = 0;
		while (names->probe_count)
			probe_spec_destroy(&names->probes[--names->probe_count]);
	}
	for (struct probe_spec *spec = names->probes;
	     directory && spec < names->probes + names->probe_count; spec++) {
		scoped_free char *path = spec->file && spec->target != PROBE_KERNEL ?
						 path_make_absolute(directory, spec->file) :
						 NULL;
		if (path && (strchr(spec->file, '/') || access(path, F_OK) == 0))
			string_set(&spec->file, path);
	}
}

static struct error *add_tracker(struct rules *rules, enum tracked_id kind,
				 const struct number_list *ids)
{
	scoped_text struct text test = { 0 };
	text_printf(&test, ids->count ? "$ctx.%s in (" : "0", tracked_names[kind]);
	for (size_t i = 0; i < ids->count; i++)
		text_printf(&test, "%u%s", ids->items[i], i + 1 < ids->count ? "," : ")");
	struct error *err = rules_add_filter(rules, text_string(&test));
	error_destroy(err);
	return err ? error_usage("too many ids are tracked; about 120 fit, and fewer if a rule has "
				 "a filter") :
		     NULL;
}

struct error *recorder_plan_add_rule(struct recorder_plan *plan, const struct rule_config *config,
				     unsigned domains,
				     const struct id_tracker trackers[TRACKED_KINDS])
{
	struct rules *rules = &plan->options.rules;
	bool is_kernel = domains == DOMAIN_BIT(DOMAIN_KERNEL),
	     is_selector = config->type == RULE_SELECTOR;
	scoped_free char *selector = NULL;
	struct error *err = format_selector(config, is_kernel, &selector);
	if (err || (err = rules_add_selector(rules, recorder_plan_copy_string(plan, selector))) ||
	    (err = set_names(rules, config, is_kernel)))
		return err;
	struct rule *rule = &rules->items[rules->count - 1];
	keep_domains(&rule->names, domains, config->directory);
	rule->omits_statedump = !is_selector;
	/*
	 * A preset rule may match nothing. A probe must be found when it is added, but if its file
	 * goes away later, that must not block other changes.
	 */
	rule->is_preset = !is_selector && !(config->location && config->is_new);
	rule->stacks = config->stacks;
	rule->level_max = config->level_test ? config->level : LEVEL_LAST;
	rule->level_min = config->level_test == LEVELS_ONLY ? config->level : 0;
	if (config->is_new)
		*array_push(plan->new_rules.items, plan->new_rules.count) = rules->count - 1;
	if (config->filter && !(err = rules_add_filter(rules, config->filter)) && !is_selector)
		err = filter_make_strict(&rule->filter);
	for (int kind = 0; trackers && kind < TRACKED_KINDS && !err; kind++)
		err = trackers[kind].is_restricted ? add_tracker(rules, kind, &trackers[kind].ids) :
						     NULL;
	return err;
}

static void warn_of_unmatched(const struct recorder_plan *plan, warning_handler *warn)
{
	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	kernel_catalog_types(&plan->catalog, false, &types, &count);
	for (size_t i = 0; i < plan->new_rules.count; i++) {
		const struct rule *rule = &plan->options.rules.items[plan->new_rules.items[i]];
		for (struct substring pattern = { 0 };
		     pattern_next(&rule->names.kernel, &pattern);) {
			struct error *warning = rule_check_kernel_pattern(pattern, types, count);
			if (warning)
				warn(warning);
		}
	}
}

struct error *recorder_plan_resolve(struct recorder_plan *plan, warning_handler *warn)
{
	struct recorder_options *options = &plan->options;
	options->contexts = rules_merge_contexts(&options->rules, &plan->contexts);
	struct error *err = recorder_check_rules(&options->rules);
	if (err || !rules_trace_kernel(&options->rules))
		return err;
	plan->has_catalog = true;
	if ((err = kernel_catalog_init(&plan->catalog,
				       &(struct catalog_request){ &options->rules, DEPTH_ADDRESSES,
								  .pids = &options->scope.pids })))
		return err;
	warn_of_unmatched(plan, warn);
	for (size_t i = 0; i < plan->catalog.sites.count; i++)
		options->kernel = plan->catalog.sites.items[i].is_selected ? &plan->catalog :
									     options->kernel;
	return options->kernel ?
		       kernel_catalog_finalise(options->kernel,
					       plan->new_rules.count ? warn : error_destroy) :
		       NULL;
}

bool recorder_plan_is_empty(const struct recorder_plan *plan)
{
	return !plan->options.kernel && !rules_trace_applications(&plan->options.rules);
}

#include "rule/rule.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/units.h"
#include "event/level.h"
#include "event/selector.h"
#include "rule/typed_filter.h"
#include "runtime/filter/extras.h"

static void rule_destroy(struct rule *rule)
{
	patterns_destroy(&rule->names);
	patterns_destroy(&rule->exclusions);
	filter_destroy(&rule->filter);
	strings_destroy(&rule->fetches);
	strings_destroy(&rule->printed_names);
	strings_destroy(&rule->printed_exclusions);
	strings_destroy(&rule->unparsed_exclusions);
	error_destroy(rule->selector_error);
}

void rules_destroy(struct rules *rules)
{
	rule_destroy(&rules->common);
	for (size_t i = 0; i < rules->count; i++)
		rule_destroy(&rules->items[i]);
	free(rules->items);
	for (int i = 0; i < COUNT_FORMULAS; i++)
		formula_destroy(&rules->counting.formulas[i]);
}

static struct rule *latest_rule(struct rules *rules)
{
	return rules->count ? &rules->items[rules->count - 1] : &rules->common;
}

static struct rule *start_rule(struct rules *rules)
{
	struct rule *rule = array_push(rules->items, rules->count);
	rule->level_min = rules->common.level_min;
	rule->level_max = rules->common.level_max;
	rule->stacks = rules->common.stacks;
	patterns_copy(&rule->exclusions, &rules->common.exclusions);
	filter_copy(&rule->filter, &rules->common.filter);
	return rule;
}

static void add_fetch_to_probes(struct rule *rule, const char *fetch)
{
	for (size_t i = 0; i < rule->names.probe_count; i++)
		strings_add(&rule->names.probes[i].fetches, fetch);
}

static void add_common_fetches(struct rules *rules)
{
	for (size_t i = 0; i < rules->common.fetches.count; i++)
		add_fetch_to_probes(latest_rule(rules), rules->common.fetches.items[i]);
}

static bool matches_removal(const struct probe_spec *spec, const struct probe_spec *removal)
{
	const char *group = spec->group			 ? spec->group :
			    spec->target == PROBE_KERNEL ? "kprobes" :
							   "uprobes";
	return spec->is_definition && (!removal->group || strcmp(removal->group, group) == 0) &&
	       (!removal->name || (spec->name && strcmp(removal->name, spec->name) == 0));
}

static struct error *remove_definitions(struct rules *rules, const struct probe_spec *removal)
{
	size_t removed = 0;
	for (struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		size_t kept = 0;
		for (struct probe_spec *spec = rule->names.probes;
		     spec < rule->names.probes + rule->names.probe_count; spec++) {
			if (matches_removal(spec, removal))
				probe_spec_destroy(spec);
			else
				rule->names.probes[kept++] = *spec;
		}
		removed += rule->names.probe_count - kept;
		rule->names.probe_count = kept;
	}
	return removed ? NULL : error_usage("no such probe has been defined");
}

/* Adds a probe definition to the latest rule, or carries out a removal, "-:NAME". */
static struct error *add_definition(struct rules *rules, const char *line)
{
	struct probe_spec spec;
	struct error *err = probe_parse_definition(line, &spec);
	struct patterns *names = &latest_rule(rules)->names;
	if (!err && *line != '-') {
		*array_push(names->probes, names->probe_count) = spec;
		return NULL;
	}
	err = err ? err : remove_definitions(rules, &spec);
	probe_spec_destroy(&spec);
	return err ? error_context(err, "bad definition '%s'", line) : NULL;
}

struct error *rules_add_selector(struct rules *rules, const char *selector)
{
	struct rule *rule = start_rule(rules);
	rule->text = selector;
	struct error *err = probe_is_definition(selector) && !strchr(selector, '\n') ?
				    add_definition(rules, selector) :
				    selector_parse(selector, &rule->names);
	add_common_fetches(rules);
	if (rules->takes_printed_names)
		rule->selector_error = take_ptr(&err);
	return err;
}

struct error *rules_add_trigger(struct rules *rules, const char *selector)
{
	struct rule common = rules->common;
	rules->common = (struct rule){ .level_max = LEVEL_LAST };
	struct error *err = rules_add_selector(rules, selector);
	rules->common = common;
	latest_rule(rules)->is_trigger = true;
	return err;
}

void rules_take_triggers(struct rules *rules, struct rules *triggers)
{
	size_t kept = 0;
	for (size_t i = 0; i < rules->count; i++)
		*(rules->items[i].is_trigger ? array_push(triggers->items, triggers->count) :
					       &rules->items[kept++]) = rules->items[i];
	rules->count = kept;
}

struct error *rules_read_probes(struct rules *rules, const char *path)
{
	scoped_text struct text contents = { 0 };
	int code = file_read(AT_FDCWD, path, 16 * MIB, &contents);
	if (code)
		return error_os(code, "cannot read '%s'", path);
	if (strlen(text_string(&contents)) < contents.length)
		return error_usage("'%s' is not UTF-8 text", path);

	start_rule(rules)->text = path;
	char *rest = contents.data + (text_has_prefix(contents.data, "\xef\xbb\xbf") ? 3 : 0);
	for (unsigned number = 1; rest; number++) {
		char *line = strsep(&rest, "\n");
		line += strspn(line, " \t");
		size_t length = probe_definition_length(line);
		while (length && strchr(" \t", line[length - 1]))
			length--;
		line[length] = '\0';
		struct error *err =
			!length ?
				NULL :
			probe_is_definition(line) ?
				add_definition(rules, line) :
				error_usage("this is not a probe definition; write 'p[:NAME] PLACE "
					    "[FETCH...]', 'r[:NAME] PLACE [FETCH...]' or '-:NAME'");
		if (err)
			return error_context(err, "%s, line %u", path, number);
	}
	add_common_fetches(rules);
	return latest_rule(rules)->names.probe_count ?
		       NULL :
		       error_usage("'%s' leaves no probe defined", path);
}

struct error *rules_add_fetch(struct rules *rules, const char *fetch)
{
	if (!rules->count)
		strings_add(&rules->common.fetches, fetch);
	else if (!latest_rule(rules)->names.probe_count)
		return error_usage(
			"--fetch is for a probe; give it after the -e that selects the probe");
	add_fetch_to_probes(latest_rule(rules), fetch);
	return NULL;
}

struct error *rules_name_event(struct rules *rules, const char *name)
{
	struct probe_spec *spec = latest_rule(rules)->names.probes;
	if (latest_rule(rules)->names.probe_count != 1 || probe_spec_has_wildcard(spec))
		return error_usage("--event-name is for one probe; give it after the -e that "
				   "selects that probe");
	if (!*name || strpbrk(name, "\n*"))
		return error_usage("'%s' cannot be an event's name, which must not be empty or "
				   "contain a * or a line break",
				   name);
	free(spec->name);
	spec->name = xstrdup(name);
	// Probes are identified by their text, and this one must differ from an unnamed twin.
	scoped_free char *text = spec->text;
	spec->text = xasprintf("%s as %s", text, name);
	return NULL;
}

struct error *rules_add_exclusions(struct rules *rules, const char *patterns)
{
	if (rules->takes_printed_names) {
		scoped(patterns_destroy) struct patterns trial = { 0 };
		struct error *err = selector_parse_exclusions(patterns, &trial);
		if (err) {
			error_destroy(err);
			strings_add(&latest_rule(rules)->unparsed_exclusions, patterns);
			return NULL;
		}
	}
	return selector_parse_exclusions(patterns, &latest_rule(rules)->exclusions);
}

struct error *rules_add_filter(struct rules *rules, const char *expression)
{
	struct filter *filter = &latest_rule(rules)->filter;
	struct error *err = filter_add(filter, expression);
	return err ? err : filter_check(filter);
}

struct error *rules_set_level(struct rules *rules, const char *level, bool only)
{
	struct rule *rule = latest_rule(rules);
	struct error *err = level_parse(level, &rule->level_max);
	rule->level_min = only ? rule->level_max : 0;
	return err;
}

struct stack_options *rules_latest_stacks(struct rules *rules)
{
	return &latest_rule(rules)->stacks;
}

void rules_add_default(struct rules *rules, const char *selector)
{
	if (!rules->count && selector)
		error_destroy(rules_add_selector(rules, selector));
	else if (!rules->count)
		start_rule(rules)->selects_everything = true;
}

void rules_add_preset(struct rules *rules, const char *selector)
{
	error_destroy(rules_add_selector(rules, selector));
	filter_destroy(&latest_rule(rules)->filter);
	latest_rule(rules)->filter = (struct filter){ 0 };
	latest_rule(rules)->is_preset = true;
}

bool rules_trace_applications(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].names.applications.length)
			return true;
	return false;
}

bool rules_trace_kernel(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rule_traces_kernel(&rules->items[i]))
			return true;
	return false;
}

bool rules_have_filters(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].filter.node_count)
			return true;
	return false;
}

struct contexts rules_merge_contexts(struct rules *rules, const struct context_options *options)
{
	struct contexts contexts = options->added;
	contexts.set |= options->no_defaults ? 0 : CONTEXTS_DEFAULT;
	for (struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		rule->stacks.kinds |= options->stacks;
		if (rule->names.applications.length)
			contexts.extra[DOMAIN_APPLICATIONS].stacks |= rule->stacks.kinds &
								      STACK_USER;
		if (rule_traces_kernel(rule))
			contexts.extra[DOMAIN_KERNEL].stacks |= rule->stacks.kinds;
		// The addresses in a user stack can be symbolized only if their process is known.
		contexts.set |= rule->stacks.kinds & STACK_USER ? CONTEXT_BIT(CONTEXT_VPID) : 0;
	}
	return contexts;
}

uint64_t filter_used_contexts(const struct filter *filter)
{
	uint64_t contexts = 0;
	struct expr expr = filter_expr(filter);
	struct operand found;
	for (size_t i = 0; i < expr.node_count; i++)
		if (expr.nodes[i].op == EXPR_NAME && expr.nodes[i].detail == NAME_CONTEXT &&
		    extra_find_context(expr_node_text(&expr, expr.nodes[i]), UINT64_MAX, &found))
			contexts |= CONTEXT_BIT(found.word - EXTRA_CONTEXTS);
	return contexts;
}

uint64_t rules_used_contexts(const struct rules *rules)
{
	uint64_t contexts = 0;
	for (size_t i = 0; i < rules->count; i++)
		contexts |= filter_used_contexts(&rules->items[i].filter);
	for (int i = 0; i < COUNT_FORMULAS; i++)
		contexts |= filter_used_contexts(&rules->counting.formulas[i].parsed);
	return contexts;
}

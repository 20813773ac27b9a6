#include "kernel/catalog.h"

#include <stdlib.h>

#include "base/memory.h"
#include "binary/dwarf_inlined.h"
#include "binary/function_code.h"
#include "bpf/filter.h"
#include "kernel/attach/detach_process.h"
#include "probe/patch_sites.h"
#include "rule/rule_check.h"

enum { WARNINGS_MAX = 10 };

#define SOURCE_ADDRESS(source) &(source),
static const struct kernel_source *const sources[] = { KERNEL_SOURCE_TABLE(SOURCE_ADDRESS) };

/* Returns a site by its index in `sites` and `patched` together. */
static struct event_site *site_at(const struct kernel_catalog *catalog, size_t index)
{
	return index < catalog->sites.count ? &catalog->sites.items[index] :
					      &catalog->patched.items[index - catalog->sites.count];
}

void kernel_catalog_types(const struct kernel_catalog *catalog, bool only_selected,
			  const struct event_type ***types, size_t *count)
{
	for (size_t i = 0; i < catalog->sites.count + catalog->patched.count; i++) {
		const struct event_site *site = site_at(catalog, i);
		for (int phase = 0; phase < PHASES && (site->is_selected || !only_selected);
		     phase++)
			if (site->events[phase].type.name)
				*array_push(*types, *count) = &site->events[phase].type;
	}
}

/* Returns the error for a pattern that matches nothing, with a suggestion if there is one. */
static struct error *no_match_error(const struct kernel_catalog *catalog, struct substring pattern)
{
	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	kernel_catalog_types(catalog, false, &types, &count);
	struct error *err = rule_check_kernel_pattern(pattern, types, count);
	err->usage = true;
	if (strchr(err->message, ';'))
		return err;
	return error_advise(err, "'weft events '%.*s*'' lists them",
			    (int)strcspn(pattern.text, ":") + 1, pattern.text);
}

/* Checks that each of the rule's patterns matches a site, and sets the sites' `is_named`. */
static struct error *check_patterns(struct kernel_catalog *catalog, const struct rule *rule)
{
	for (struct substring pattern = { 0 }; pattern_next(&rule->names.kernel, &pattern);) {
		bool matched = false;
		for (size_t i = 0; i < catalog->sites.count; i++) {
			struct event_site *site = &catalog->sites.items[i];
			if (!kernel_pattern_matches(pattern, event_site_type(site)->selectors))
				continue;
			matched = true;
			site->is_named |= !memchr(pattern.text, '*', pattern.length);
		}
		if (!matched)
			return no_match_error(catalog, pattern);
	}
	return NULL;
}

static bool rules_name_source(const struct rules *rules, const struct kernel_source *source)
{
	for (size_t i = 0; source->prefix && i < rules->count; i++)
		for (struct substring pattern = { 0 };
		     pattern_next(&rules->items[i].names.kernel, &pattern);)
			if (text_has_prefix(pattern.text, source->prefix))
				return true;
	return !source->prefix;
}

/* Returns false if the rules have only probes in files, which can be listed without privileges. */
static bool needs_kernel(const struct catalog_request *request)
{
	for (const struct rule *rule = request->rules->items;
	     rule < request->rules->items + request->rules->count; rule++) {
		for (size_t i = 0; i < rule->names.probe_count; i++)
			if (rule->names.probes[i].target == PROBE_KERNEL)
				return true;
		if (rule->names.kernel.length)
			return true;
	}
	return false;
}

static void select_site(struct kernel_catalog *catalog, struct event_site *site)
{
	if (!site->is_selected)
		site->source->describe(catalog, site);
	site->is_selected = true;
}

struct error *kernel_catalog_init(struct kernel_catalog *catalog,
				  const struct catalog_request *request)
{
	const struct rules *rules = request->rules;
	*catalog = (struct kernel_catalog){ *request, .kernel.tracefs_fd = -1 };
	struct error *err = needs_kernel(request) ? kernel_open(&catalog->kernel) : NULL;
	scoped_fd UNUSED int pause_fd = detach_processes_pause(catalog->kernel.tracefs_fd);
	for (size_t i = 0; i < COUNT_OF(sources) && !err; i++)
		if (rules_name_source(rules, sources[i]))
			err = sources[i]->list(catalog);
	for (size_t i = 0; i < rules->count && !err; i++)
		err = rules->items[i].is_preset ? NULL : check_patterns(catalog, &rules->items[i]);

	for (size_t i = 0; i < catalog->sites.count && !err; i++) {
		struct event_site *site = &catalog->sites.items[i];
		for (const struct rule *rule = rules->items; rule < rules->items + rules->count;
		     rule++) {
			if (!rule_selects_any_phase(rule, event_site_type(site)))
				continue;
			select_site(catalog, site);
			for (int phase = 0; phase < PHASES && site->source != &statedump_source;
			     phase++)
				stack_options_merge(&site->events[phase].stacks, rule->stacks);
		}
	}
	return err;
}

static void destroy_code_reader(void *reader)
{
	code_reader_destroy(reader);
}

static void destroy_inlined_index(void *index)
{
	inlined_index_destroy(index);
}

static void destroy_file_plan(void *file)
{
	patch_plan_destroy(&((struct file_plan *)file)->plan);
	free(file);
}

void kernel_catalog_destroy(struct kernel_catalog *catalog)
{
	for (size_t i = 0; i < catalog->sites.count + catalog->patched.count; i++) {
		struct event_site *site = site_at(catalog, i);
		for (int phase = 0; phase < PHASES; phase++)
			kernel_event_destroy(&site->events[phase]);
		if (site->source->release)
			site->source->release(site);
		free(site->why_untraceable);
		free(site->system);
		free(site->name);
	}
	free(catalog->sites.items);
	free(catalog->patched.items);
	map_destroy(&catalog->plans, destroy_file_plan);
	map_destroy(&catalog->code_readers, destroy_code_reader);
	map_destroy(&catalog->inlined_indexes, destroy_inlined_index);
	strings_destroy(&catalog->coverage_warnings);
	objects_destroy(&catalog->objects);
	symbol_table_destroy(&catalog->kallsyms);
	string_map_destroy(&catalog->kallsyms_name_uses, free);
	kernel_close(&catalog->kernel);
}

static struct error *check_filter(const struct kernel_catalog *catalog, const struct rule *rule)
{
	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	kernel_catalog_types(catalog, true, &types, &count);
	// If the rule also selects applications, one of their events may have the field.
	struct error *err = rule_check_filter(rule, types, count, !rule->names.applications.length);
	for (size_t i = 0; i < catalog->sites.count && !err; i++) {
		const struct event_site *site = &catalog->sites.items[i];
		if (site->is_selected && rule_selects_any_phase(rule, event_site_type(site)))
			err = filter_check_kernel(
				&rule->filter,
				&site->events[event_site_type(site)->phase ? PHASE_COMPLETE :
									     PHASE_INSTANT]);
	}
	if (err)
		err->usage = true;
	return err;
}

/*
 * Returns whether the rule brings a state dump event with it. Any rule that selects a tracepoint
 * does, unless it excludes the event. This relies on the tracepoints being the first sites.
 */
static bool wants_state(const struct kernel_catalog *catalog, const struct rule *rule,
			const struct event_site *state)
{
	if (rule->omits_statedump || rule_excludes(rule, event_site_type(state), PHASE_INSTANT))
		return false;
	for (const struct event_site *site = catalog->sites.items;
	     site->source == &tracepoint_source; site++)
		if (site->is_selected && rule_selects_any_phase(rule, event_site_type(site)) &&
		    (!state->system || strcmp(state->system, site->system) == 0))
			return true;
	return false;
}

struct error *kernel_catalog_drop_untraceable(struct kernel_catalog *catalog, bool only_probes,
					      void (*warn)(struct error *warning))
{
	size_t count = 0;
	for (struct event_site *site = catalog->sites.items;
	     site < catalog->sites.items + catalog->sites.count; site++) {
		if (!site->is_selected || !site->why_untraceable)
			continue;
		scoped_free char *name =
			event_type_phase_name(event_site_type(site), PHASE_INSTANT);
		struct error *err =
			error_usage("cannot trace '%s': %s", name, site->why_untraceable);
		if (site->is_named)
			return err;
		site->is_selected = false;
		if ((site->source == &probe_source || !only_probes) && ++count <= WARNINGS_MAX)
			warn(err);
		else
			error_destroy(err);
	}
	if (count > WARNINGS_MAX)
		warn(error_new("%zu more events cannot be traced; select one by name to see why",
			       count - WARNINGS_MAX));
	return NULL;
}

void kernel_catalog_warn_of_gaps(const struct kernel_catalog *catalog,
				 void (*warn)(struct error *warning))
{
	for (size_t i = 0; i < catalog->coverage_warnings.count; i++)
		warn(error_new("%s", catalog->coverage_warnings.items[i]));
}

static void set_patched_sites_apart(struct kernel_catalog *catalog)
{
	struct event_sites *sites = &catalog->sites;
	size_t kept = 0;
	for (const struct event_site *site = sites->items; site < sites->items + sites->count;
	     site++) {
		if (site->is_selected && site->source == &probe_source &&
		    probe_of(site)->is_patched)
			*array_push(catalog->patched.items, catalog->patched.count) = *site;
		else
			sites->items[kept++] = *site;
	}
	sites->count = kept;
}

bool kernel_catalog_needs_tracer(const struct kernel_catalog *catalog)
{
	for (size_t i = 0; i < catalog->sites.count; i++)
		if (catalog->sites.items[i].is_selected)
			return true;
	return false;
}

struct error *kernel_catalog_finalise(struct kernel_catalog *catalog,
				      void (*warn)(struct error *warning))
{
	const struct rules *rules = catalog->request.rules;
	struct error *err = kernel_catalog_drop_untraceable(catalog, true, warn);
	set_patched_sites_apart(catalog);
	struct event_site *first = catalog->sites.items, *end = first + catalog->sites.count;
	if (err || (kernel_catalog_needs_tracer(catalog) && !catalog->kernel.types.btf &&
		    (err = kernel_open(&catalog->kernel))))
		return err;
	kernel_catalog_warn_of_gaps(catalog, warn);
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		err = rule->filter.node_count ? check_filter(catalog, rule) : NULL;
		if (err)
			return err;
		for (struct event_site *site = first; site < end; site++)
			if (site->source == &statedump_source && wants_state(catalog, rule, site))
				select_site(catalog, site);
	}
	// Only a trace has a use for the state dump. Counts and triggers do not.
	for (struct event_site *site = first; site < end; site++)
		site->is_selected &= site->source != &statedump_source ||
				     rules->mode == RECORDER_RECORDS;
	if (catalog->patched.count || kernel_catalog_needs_tracer(catalog))
		return NULL;
	for (struct event_site *site = first; site < end; site++)
		if (site->is_named)
			return error_usage("the exclusions leave none of the kernel's events");
	return error_usage("the rules leave none of the kernel's events; 'weft events -k' lists "
			   "them, and says why any cannot be traced");
}

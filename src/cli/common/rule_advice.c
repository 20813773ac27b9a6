#include "cli/common/rule_advice.h"

#include "cli/common/terminal.h"
#include "event/selector.h"
#include "rule/rule_check.h"

void advise_on_spelling(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++) {
		for (struct substring pattern = { 0 };
		     pattern_next(&rules->items[i].names.applications, &pattern);) {
			struct error *warning =
				selector_warn_perf_syntax(pattern.text, pattern.length);
			if (warning)
				warn(warning);
		}
	}
}

bool advise_on_patterns(const struct rules *rules, const struct event_type *const *types,
			size_t count)
{
	bool any = false;
	for (size_t i = 0; i < rules->count; i++) {
		for (struct substring pattern = { 0 };
		     pattern_next(&rules->items[i].names.applications, &pattern);) {
			bool is_everything = pattern.length == 1 && *pattern.text == '*';
			struct error *warning =
				is_everything ? NULL : rule_check_pattern(pattern, types, count);
			if (warning)
				warn(warning);
			any |= warning != NULL;
		}
	}
	return any;
}

static void advise_on_probe(const struct probe_spec *spec, const struct event_type *const *types,
			    size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (types[i]->selectors && probe_spec_matches(spec, types[i]->selectors, false))
			return;
	warn(error_new("no event matches '%s'; you can also select a probe by the name that 'weft "
		       "view' prints",
		       spec->text));
}

void advise_on_kernel_patterns(const struct rules *rules, const struct event_type *const *types,
			       size_t count)
{
	for (size_t i = 0; i < rules->count; i++) {
		for (size_t probe = 0; probe < rules->items[i].names.probe_count; probe++)
			advise_on_probe(&rules->items[i].names.probes[probe], types, count);
		for (struct substring pattern = { 0 };
		     pattern_next(&rules->items[i].names.kernel, &pattern);) {
			bool is_everything = pattern.text[strcspn(pattern.text, ":") + 1] == '*';
			struct error *warning =
				is_everything ? NULL :
						rule_check_kernel_pattern(pattern, types, count);
			if (warning)
				warn(warning);
		}
	}
}

/* A reader's exclusion may be any event's printed name, with or without "*:" before it. */
static bool fits_printed_name(struct substring pattern, const struct event_type *const *types,
			      size_t count)
{
	size_t skipped = pattern.length > 2 && strncmp(pattern.text, "*:", 2) == 0 ? 2 : 0;
	struct substring bare = { pattern.text + skipped, pattern.length - skipped };
	for (size_t i = 0; i < count; i++) {
		scoped_free char *whole = event_type_phase_name(types[i], PHASE_INSTANT);
		const char *const names[] = { types[i]->name, whole };
		for (size_t k = 0; k < COUNT_OF(names); k++) {
			struct substring name = { names[k], strlen(names[k]) };
			if (pattern_matches_name(pattern, name) || pattern_matches_name(bare, name))
				return true;
		}
	}
	return false;
}

/* Checks the exclusions in `list` that begin at or after the byte offset `from`. */
static void advise_on_list(const struct text *list, size_t from, bool has_kernel_rules,
			   const struct event_type *const *types, size_t count)
{
	for (struct substring pattern = { 0 }; pattern_next(list, &pattern);) {
		// A name with no provider is in the list twice, once after "*:".
		if ((size_t)(pattern.text - list->data) < from ||
		    !memchr(pattern.text, ':', pattern.length) ||
		    (has_kernel_rules && *pattern.text == '*') ||
		    memrchr(pattern.text + 1, '*', pattern.length - 1))
			continue;
		struct error *warning = fits_printed_name(pattern, types, count) ?
						NULL :
						rule_check_pattern(pattern, types, count);
		if (warning)
			warn(error_context(warning, "in an exclusion"));
	}
}

void advise_on_exclusions(const struct rules *rules, const struct event_type *const *types,
			  size_t count)
{
	// Each rule's list begins with a copy of the common list, which is checked only once.
	advise_on_list(&rules->common.exclusions.applications, 0, rules_trace_kernel(rules), types,
		       count);
	for (size_t i = 0; i < rules->count; i++)
		advise_on_list(&rules->items[i].exclusions.applications,
			       rules->common.exclusions.applications.length,
			       rule_traces_kernel(&rules->items[i]), types, count);
}

static bool excludes_any(struct substring pattern, const struct event_type *const *types,
			 size_t count)
{
	struct rule probe = { .exclusions.kernel = { (char *)pattern.text, pattern.length + 1,
						     0 } };
	for (size_t i = 0; i < count; i++) {
		struct event_name name = event_type_name(types[i]);
		if (types[i]->selectors ?
			    rule_excludes(&probe, types[i], types[i]->phase) :
			    pattern_matches(pattern, &name, "") ||
				    pattern_matches(pattern, &name, phase_suffix(name.phase)))
			return true;
	}
	return false;
}

static void advise_on_kernel_list(const struct text *list, size_t from,
				  const struct event_type *const *types, size_t count)
{
	for (struct substring pattern = { 0 }; pattern_next(list, &pattern);) {
		int skipped = *pattern.text == '*' ? strlen("*:") : 0;
		if ((size_t)(pattern.text - list->data) >= from &&
		    !excludes_any(pattern, types, count))
			warn(error_new("the exclusion '%.*s' matches no event that is known before "
				       "tracing starts",
				       (int)pattern.length - skipped, pattern.text + skipped));
	}
}

void advise_on_kernel_exclusions(const struct rules *rules, const struct event_type *const *types,
				 size_t count)
{
	const struct text *common = &rules->common.exclusions.kernel;
	advise_on_kernel_list(common, 0, types, count);
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		if (rule_traces_kernel(rule))
			advise_on_kernel_list(&rule->exclusions.kernel, common->length, types,
					      count);
}

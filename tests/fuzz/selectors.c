/* Fuzzes the options of rules. Each line is one option: a letter that chooses it, and its value. */
#include "fuzz.h"
#include "rule/rule_check.h"

static struct error *take_option(struct rules *rules, char letter, const char *value)
{
	switch (letter) {
	case 'x':
		return rules_add_exclusions(rules, value);
	case 'l':
	case 'L':
		return rules_set_level(rules, value, letter == 'L');
	case 'n':
		return rules_name_event(rules, value);
	case 'f':
		return rules_add_fetch(rules, value);
	case 'c':
		return contexts_parse(value, &(struct context_options){ 0 });
	default:
		return rules_add_selector(rules, value);
	}
}

static void use_rule(const struct rule *rule)
{
	size_t count;
	const struct event_type *const *types = fuzz_types(&count);
	for (size_t i = 0; i < count; i++)
		rule_selects(rule, types[i], types[i]->phase);
	for (struct substring pattern = { 0 }; pattern_next(&rule->names.applications, &pattern);) {
		succeeds(rule_check_pattern(pattern, types, count));
		succeeds(selector_warn_perf_syntax(pattern.text, pattern.length));
	}
	for (struct substring pattern = { 0 }; pattern_next(&rule->names.kernel, &pattern);)
		succeeds(rule_check_kernel_pattern(pattern, types, count));
	for (size_t i = 0; i < rule->names.probe_count; i++) {
		const struct probe_spec *spec = &rule->names.probes[i];
		if (spec->symbol)
			free(probe_format_selector(spec->target, spec->form, spec->file,
						   spec->symbol));
	}
}

void fuzz(const char *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	struct rules rules = RULES_INIT;
	char *lines[8] = { 0 }; /* the rules borrow these strings */
	bool is_valid = true;
	for (size_t i = 0; is_valid && i < COUNT_OF(lines) && (lines[i] = fuzz_line(&input)); i++)
		is_valid = *lines[i] && succeeds(take_option(&rules, *lines[i], lines[i] + 1));
	if (is_valid) {
		rules_add_default(&rules, NULL);
		for (size_t i = 0; i < rules.count; i++)
			use_rule(&rules.items[i]);
		fuzz_used();
	}
	rules_destroy(&rules);
	for (size_t i = 0; i < COUNT_OF(lines); i++)
		free(lines[i]);
}

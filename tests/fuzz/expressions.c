/*
 * Fuzzes filter expressions. Each line of the input's first part is parsed both as a filter of one
 * rule and as a formula. A second part is bound as a raw syntax tree, such as a control page holds.
 */
#include "fuzz.h"
#include "rule/rule_check.h"
#include "rule/typed_filter.h"
#include "runtime/filter/extras.h"

static void evaluate(const struct filter_program *program, const struct event_type *type,
		     bool is_formula)
{
	static const uint64_t numbers[] = { 0, 7, INT64_MIN, UINT64_MAX };
	static const char sample_text[16] = "tea*\\ and\xff cake";
	scoped_free struct field_value *values = xcalloc(type->field_count, sizeof(*values));
	scoped_free uint64_t *words = xcalloc(2 * type->field_count, sizeof(*words));
	for (size_t n = 0; n < COUNT_OF(numbers); n++) {
		for (size_t i = 0; i < type->field_count; i++) {
			struct field_type field = type->fields[i].type;
			values[i] = (struct field_value){ .count = sizeof(sample_text) / field.size,
							  sample_text };
			if (field.shape == SHAPE_NUMBER)
				values[i].number =
					number_widen(numbers[n], field.size, field.is_signed);
		}
		uint64_t extras[EXTRAS] = { 0 };
		for (int i = 0; i < CONTEXT_COUNT; i++)
			extras[EXTRA_CONTEXTS + i] = context_table[i].type.shape == SHAPE_NUMBER ?
							     numbers[n] :
							     (uintptr_t)sample_text;
		scoped_text struct text joined = { 0 };
		typed_load_words(type, values, words, &joined);

		// The fast paths must agree with the general evaluator.
		uint64_t result;
		bool accepts = program_run_from(program, 0, words, extras);
		require(accepts == (is_formula ? program_compute(program, words, extras, &result) :
						 program_run(program, words, extras)));
	}
}

static void use_formula(const char *text)
{
	size_t count;
	const struct event_type *const *types = fuzz_types(&count);
	struct formula formula;
	if (succeeds(formula_parse(&formula, text))) {
		succeeds(formula_check(&formula, "--by", NEEDS_KEY, types, count, true));
		struct typed_resolver names = typed_resolver(types[0]);
		struct filter_program program;
		if (formula_bind(&formula, &names.names, &program).form == EXPR_RESULT_NUMBER)
			evaluate(&program, types[0], true);
		program_destroy(&program);
	}
	formula_destroy(&formula);
}

static void use_rules(const struct rules *rules)
{
	size_t count;
	const struct event_type *const *types = fuzz_types(&count);
	succeeds(rules_check_filters(rules, types, count, true));
	rules_used_contexts(rules);
	for (size_t i = 0; i < count; i++) {
		struct typed_resolver names = typed_resolver(types[i]);
		struct bind_request request = { types[i], NULL, types[i]->phase, ALL_FILTERS,
						&names.names };
		struct filter_program program;
		if (rules_bind(rules, &request, &program))
			evaluate(&program, types[i], false);
		program_destroy(&program);
	}
	fuzz_used();
}

/* libweft binds whatever tree it finds in a control page, and that tree may be corrupt. */
static void use_tree(struct cursor tree, struct cursor text)
{
	size_t count, node_count = cursor_left(&tree) / sizeof(struct expr_node);
	const struct event_type *type = fuzz_types(&count)[0];
	scoped_free struct expr_node *nodes = xcalloc(node_count, sizeof(*nodes));
	cursor_copy(&tree, nodes, node_count * sizeof(*nodes));
	struct typed_resolver names = typed_resolver(type);
	struct binder binder = { .names = &names.names, .capacity = 64 };
	binder.program.code = xcalloc(binder.capacity, sizeof(*binder.program.code));
	binder_add(&binder, &(struct expr){ nodes, node_count, text.at, cursor_left(&text) });
	if (!binder.failed)
		evaluate(&binder.program, type, false);
	program_destroy(&binder.program);
}

void fuzz(const char *data, size_t size)
{
	struct cursor input = cursor_over(data, size), lines = fuzz_part(&input);
	if (cursor_left(&input))
		use_tree(input, lines);

	struct rules rules = RULES_INIT;
	rules_add_default(&rules, NULL);
	bool is_valid = true;
	for (char *line; is_valid && (line = fuzz_line(&lines)); free(line)) {
		use_formula(line);
		bool is_filter = *line || !rules.items->filter.node_count;
		is_valid = succeeds(is_filter ? rules_add_filter(&rules, line) :
						filter_make_strict(&rules.items->filter));
	}
	if (is_valid)
		use_rules(&rules);
	rules_destroy(&rules);
}

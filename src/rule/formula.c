#include "rule/formula.h"

#include <stdlib.h>

#include "rule/typed_filter.h"

bool count_spec_has_formulas(const struct count_spec *counting)
{
	return counting->key_count || counting->formulas[FORMULA_SUM].text ||
	       counting->formulas[FORMULA_HIST].text;
}

struct error *formula_parse(struct formula *formula, const char *text)
{
	*formula = (struct formula){ .text = xstrdup(text), .parsed.is_value = true };
	struct error *err = filter_add(&formula->parsed, text);
	return err ? err : filter_check(&formula->parsed);
}

void formula_destroy(struct formula *formula)
{
	free(formula->text);
	filter_destroy(&formula->parsed);
}

struct error *formulas_add(struct formulas *formulas, const char *text)
{
	return formula_parse(array_push(formulas->items, formulas->count), text);
}

void formulas_destroy(struct formulas *formulas)
{
	for (size_t i = 0; i < formulas->count; i++)
		formula_destroy(&formulas->items[i]);
	free(formulas->items);
}

struct expr_result formula_bind(const struct formula *formula, const struct name_resolver *names,
				struct filter_program *ret)
{
	struct expr expr = filter_expr(&formula->parsed);
	struct binder measure = { .names = names };
	binder_bind_value(&measure, &expr);
	struct binder binder = { names, .capacity = measure.program.length };
	binder.program.code = xcalloc(measure.program.length + 1, sizeof(*binder.program.code));
	struct expr_result result = binder_bind_value(&binder, &expr);
	*ret = binder.program;
	return binder.failed ? (struct expr_result){ .form = EXPR_RESULT_NONE } : result;
}

struct error *formula_check(const struct formula *formula, const char *option,
			    enum formula_need need, const struct event_type *const *types,
			    size_t count, bool check_names)
{
	struct expr expr = filter_expr(&formula->parsed);
	bool suits = false, is_sequence = false;
	for (size_t i = 0; i < count; i++) {
		struct typed_resolver names = typed_resolver(types[i]);
		struct expr_result result =
			binder_bind_value(&(struct binder){ .names = &names.names }, &expr);
		bool is_text = result.type.shape == SHAPE_TEXT || result.type.shape == SHAPE_STRING;
		suits |= result.form == EXPR_RESULT_NUMBER ||
			 (result.form == EXPR_RESULT_VARLEN &&
			  (need == NEEDS_ANYTHING || (need == NEEDS_KEY && is_text)));
		is_sequence |= result.form == EXPR_RESULT_VARLEN;
	}
	struct error *err =
		suits ? NULL :
		is_sequence ?
			error_usage(
				need == NEEDS_KEY ?
					"'%s' is an array, but a key must be a number or a string" :
					"'%s' is a string or an array, but this option needs a "
					"number",
				formula->text) :
			filter_check_types(&formula->parsed, types, count);
	if (!suits && !err && check_names && count)
		err = filter_check_names(&formula->parsed, types, count);
	if (err)
		err->usage = true;
	return err ? error_context(err, "%s", option) : NULL;
}

#include "expr/formula.h"

#include <stdlib.h>

#include "expr/typed.h"

struct error *formulas_add(struct formulas *formulas, const char *text)
{
	struct formula *formula = array_push(formulas->items, formulas->count);
	formula->text = xstrdup(text);
	struct error *err = filter_add(&formula->parsed, text);
	return err ? err : filter_check(&formula->parsed);
}

void formulas_destroy(struct formulas *formulas)
{
	for (size_t i = 0; i < formulas->count; i++) {
		free(formulas->items[i].text);
		filter_destroy(&formulas->items[i].parsed);
	}
	free(formulas->items);
}

struct yield formula_bind(const struct formula *formula, const struct names *names,
			  struct program *ret)
{
	struct expr expr = filter_expr(&formula->parsed);
	struct binder measure = { .names = names };
	binder_yield(&measure, &expr);
	struct binder binder = { names, .capacity = measure.program.length };
	binder.program.code = xcalloc(measure.program.length + 1, sizeof(*binder.program.code));
	struct yield yield = binder_yield(&binder, &expr);
	*ret = binder.program;
	return binder.failed ? (struct yield){ .form = YIELD_NOTHING } : yield;
}

struct error *formula_check(const struct formula *formula, const char *option, bool needs_number,
			    const struct event_type *const *types, size_t count, bool check_names)
{
	struct expr expr = filter_expr(&formula->parsed);
	bool suits = false, is_run = false;
	for (size_t i = 0; i < count; i++) {
		struct typed_names names = typed_names(types[i]);
		enum yield_form form =
			binder_yield(&(struct binder){ .names = &names.names }, &expr).form;
		suits |= form == YIELD_NUMBER || (form == YIELD_RUN && !needs_number);
		is_run |= form == YIELD_RUN;
	}
	struct error *err = suits  ? NULL :
			    is_run ? error_usage("'%s' is text or an array, and it needs a number",
						 formula->text) :
				     filter_check_types(&formula->parsed, types, count);
	if (!suits && !err && check_names && count)
		err = filter_check_names(&formula->parsed, types, count);
	if (err)
		err->usage = true;
	return err ? error_context(err, "%s", option) : NULL;
}

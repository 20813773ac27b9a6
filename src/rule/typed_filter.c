#include "rule/typed_filter.h"

#include "base/nearest_name.h"
#include "event/context_options.h"
#include "runtime/filter/extras.h"

static bool field_has_name(const struct field *field, struct substring name)
{
	const char alias[] = { 'a', 'r', 'g', (char)('0' + field->argument), '\0' };
	return substring_equals(name, field->name) ||
	       (field->argument && substring_equals(name, alias));
}

ptrdiff_t typed_find_field(const struct event_type *type, enum expr_scope scope,
			   struct substring name)
{
	size_t exit_fields = type ? event_type_exit_field_count(type) : 0;
	for (size_t i = 0; type && i < type->field_count; i++) {
		// A span's first field is its ID, which belongs to both its entry and its exit.
		bool is_of_exit = i < exit_fields,
		     is_of_entry = !is_of_exit || (!i && !type->selectors);
		if (field_has_name(&type->fields[i], name) && (scope != NAME_EXIT || is_of_exit) &&
		    (scope != NAME_ENTRY || (type->phase && is_of_entry)))
			return (ptrdiff_t)i;
	}
	return -1;
}

static bool find_field(const struct name_resolver *names, enum expr_scope scope,
		       struct substring name, struct operand *ret)
{
	const struct typed_resolver *typed = (const struct typed_resolver *)names;
	if (scope == NAME_CONTEXT)
		return extra_find_context(name, typed->contexts, ret);

	ptrdiff_t index = typed_find_field(typed->type, scope, name);
	const struct field *field = index < 0 ? NULL : &typed->type->fields[index];
	if (!field || field->type.shape == SHAPE_MISSING)
		return false;
	// An enum's labels may be unknown, since ELF notes carry none.
	*ret = (struct operand){ .type = field->type,
				 .bank = BANK_FIELDS,
				 .word = 2 * index,
				 .labels = field->label_count ? field : NULL };
	if (ret->type.shape == SHAPE_STRING || ret->type.shape == SHAPE_STRINGS)
		ret->type.shape = SHAPE_TEXT;
	return true;
}

static const char *label_at(const struct operand *operand, size_t index, int64_t *low,
			    int64_t *high)
{
	const struct field *field = operand->labels;
	if (index == field->label_count)
		return NULL;
	*low = field->labels[index].low;
	*high = field->labels[index].high;
	return field->labels[index].name;
}

struct typed_resolver typed_resolver(const struct event_type *type)
{
	uint64_t contexts = !type	    ? UINT64_MAX :
			    type->selectors ? CONTEXTS_OF_KERNEL :
					      CONTEXTS_OF_APPLICATIONS;
	return (struct typed_resolver){ { find_field, label_at }, type, contexts };
}

void typed_load_words(const struct event_type *type, const struct field_value *values,
		      uint64_t *words, struct text *joined)
{
	size_t size = 0;
	for (size_t i = 0; i < type->field_count; i++) {
		enum field_shape shape = type->fields[i].type.shape;
		words[2 * i] = shape == SHAPE_NUMBER ? values[i].number : (uintptr_t)values[i].data;
		words[2 * i + 1] = values[i].count;
		size += shape == SHAPE_STRINGS ? values[i].count : 0;
	}

	char *at = size ? text_reserve(joined, size) : NULL;
	for (size_t i = 0; at && i < type->field_count; i++) {
		if (type->fields[i].type.shape != SHAPE_STRINGS)
			continue;
		words[2 * i] = (uintptr_t)at;
		for (size_t j = 0; j < values[i].count; j++)
			*at++ = values[i].data[j] || j + 1 == values[i].count ? values[i].data[j] :
										' ';
	}
}

/* Returns an error if operand types clash on `type`. A NULL `type` has no fields. */
static struct error *find_clash(const struct filter *filter, const struct event_type *type)
{
	struct typed_resolver names = typed_resolver(type);
	struct binder binder = { .names = &names.names };
	struct expr expr = filter_expr(filter);
	binder_add(&binder, &expr);
	return binder.type_error ? filter_error_at(filter, binder.type_error_offset,
						   error_new("%s", binder.type_error)) :
				   NULL;
}

static bool has_name(const struct event_type *type, const struct expr *expr, struct expr_node node)
{
	if (node.op != EXPR_NAME)
		return false;
	struct substring name = expr_node_text(expr, node);
	struct operand operand;
	if (node.detail == NAME_CONTEXT)
		return extra_find_context(name, typed_resolver(type).contexts, &operand);
	// A reader works out the duration of a call that does not store it.
	return typed_find_field(type, node.detail, name) >= 0 ||
	       (type->phase >= PHASE_EXIT && node.detail != NAME_ENTRY &&
		substring_equals(name, "duration"));
}

struct error *filter_check(const struct filter *filter)
{
	struct expr expr = filter_expr(filter);
	for (const struct expr_node *node = expr.nodes; node < expr.nodes + expr.node_count;
	     node++) {
		if (node->op != EXPR_NAME || node->detail != NAME_CONTEXT)
			continue;
		scoped_free char *name = xstrndup(expr.text + node->left, node->right);
		struct error *err = context_find(name, &(enum context){ 0 });
		if (err)
			return filter_error_at(filter, node->text_offset, err);
	}
	return filter->is_value && expr.node_count == 1 && expr.nodes->op == EXPR_NAME ?
		       NULL :
		       find_clash(filter, NULL);
}

struct error *filter_check_names(const struct filter *filter, const struct event_type *const *types,
				 size_t count)
{
	struct expr expr = filter_expr(filter);
	for (size_t n = 0; count && n < expr.node_count; n++) {
		struct expr_node node = expr.nodes[n];
		size_t i = 0;
		while (i < count && !has_name(types[i], &expr, node))
			i++;
		if (node.op != EXPR_NAME || i < count || expr_is_boolean_name(&expr, node))
			continue;
		scoped_free char *name = xstrndup(expr.text + node.text_offset,
						  node.left + node.right - node.text_offset);
		if (node.detail == NAME_CONTEXT)
			return filter_error_at(
				filter, node.text_offset,
				error_new("no selected event has '%s'; 'weft events --contexts' "
					  "shows which events have each context",
					  name));
		if (strcmp(name, "arg0") == 0)
			return filter_error_at(
				filter, node.text_offset,
				error_new("there is no arg0; a probe's first argument is arg1"));
		struct nearest_name nearest = { .typed = name + node.left - node.text_offset };
		for (i = 0; i < count; i++)
			for (size_t field = 0; field < types[i]->field_count; field++)
				nearest_consider(&nearest, types[i]->fields[field].name);
		struct error *err = error_new("no selected event has the field '%s'", name);
		return filter_error_at(filter, node.text_offset,
				       nearest_advise(&nearest, err,
						      "'weft events --fields' lists the fields; if "
						      "you meant a string, put it in quotes"));
	}
	return NULL;
}

struct error *filter_check_types(const struct filter *filter, const struct event_type *const *types,
				 size_t count)
{
	// A clash is no mistake if another event type has all the same fields, and no clash.
	struct expr expr = filter_expr(filter);
	for (size_t i = 0; i < count; i++) {
		struct error *clash = find_clash(filter, types[i]);
		for (size_t j = 0; clash && j < count; j++) {
			struct error *other = find_clash(filter, types[j]);
			bool suits_other = !other;
			error_destroy(other);
			for (size_t n = 0; suits_other && n < expr.node_count; n++)
				suits_other = !has_name(types[i], &expr, expr.nodes[n]) ||
					      has_name(types[j], &expr, expr.nodes[n]);
			if (suits_other)
				error_destroy(take_ptr(&clash));
		}
		if (clash)
			return error_context(clash, "for %s", types[i]->name);
	}
	return NULL;
}

#include "expr/typed.h"

#include "base/nearest.h"
#include "expr/extras.h"

static bool find_field(const struct names *names, enum expr_scope scope, struct word name,
		       struct operand *ret)
{
	const struct typed_names *typed = (const struct typed_names *)names;
	const struct event_type *type = typed->type;
	if (scope == NAME_CONTEXT)
		return extra_find(scope, name, HALF_WHOLE, ret) &&
		       !(ret->word <= EXTRA_VTID && typed->lacks_context[ret->word]);
	// An exit's own fields are span_id, duration and ret. Any after them are its entry's.
	for (size_t i = 0; type && i < type->field_count; i++) {
		const struct field *field = &type->fields[i];
		bool is_exits = type->half >= HALF_EXIT && i < 3;
		if (!word_equals(name, field->name) || (scope == NAME_EXIT && !is_exits) ||
		    (scope == NAME_ENTRY && (!type->half || (is_exits && i))))
			continue;
		// ELF notes carry no labels.
		*ret = (struct operand){ field->type, BANK_FIELDS, 2 * i,
					 field->label_count ? field : NULL };
		if (ret->type.shape == SHAPE_STRING)
			ret->type.shape = SHAPE_TEXT;
		return true;
	}
	return false;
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

struct typed_names typed_names(const struct event_type *type)
{
	return (struct typed_names){ .names = { find_field, label_at }, .type = type };
}

void typed_words(const struct event_type *type, const struct value *values, uint64_t *words)
{
	for (size_t i = 0; i < type->field_count; i++) {
		bool is_number = type->fields[i].type.shape == SHAPE_NUMBER;
		words[2 * i] = is_number ? values[i].number : (uintptr_t)values[i].data;
		words[2 * i + 1] = values[i].count;
	}
}

/* type may be NULL, for one that has no fields. */
static struct error *find_clash(const struct filter *filter, const struct event_type *type)
{
	struct typed_names names = typed_names(type);
	struct binder binder = { .names = &names.names };
	struct expr expr = filter_expr(filter);
	binder_add(&binder, &expr);
	return binder.clash ?
		       filter_locate(filter, binder.clash_place, error_new("%s", binder.clash)) :
		       NULL;
}

static bool has_name(const struct event_type *type, const struct expr *expr, struct expr_node node)
{
	struct typed_names names = typed_names(type);
	struct operand operand;
	return node.op == EXPR_NAME &&
	       find_field(&names.names, node.detail, expr_word(expr, node), &operand);
}

struct error *filter_check(const struct filter *filter)
{
	struct expr expr = filter_expr(filter);
	for (const struct expr_node *node = expr.nodes; node < expr.nodes + expr.node_count;
	     node++) {
		if (node->op != EXPR_NAME || node->detail != NAME_CONTEXT ||
		    has_name(NULL, &expr, *node))
			continue;
		scoped_free char *name = xstrndup(expr.text + node->left, node->right);
		struct nearest nearest = { .typed = name };
		for (int extra = 0; extra < EXTRA_CONTEXTS; extra++)
			nearest_offer(&nearest, extra_name(extra));
		return filter_locate(filter, node->place,
				     nearest_advise(&nearest,
						    error_new("'%s' is not a context", name),
						    "use vpid, vtid, cpu_id or procname"));
	}
	return find_clash(filter, NULL);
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
		if (node.op != EXPR_NAME || i < count || expr_is_truth(&expr, node))
			continue;
		scoped_free char *name =
			xstrndup(expr.text + node.place, node.left + node.right - node.place);
		struct nearest nearest = { .typed = name + node.left - node.place };
		for (i = 0; i < count; i++)
			for (size_t field = 0; field < types[i]->field_count; field++)
				nearest_offer(&nearest, types[i]->fields[field].name);
		struct error *err = error_new("no selected event has the field '%s'", name);
		return filter_locate(filter, node.place,
				     nearest_advise(&nearest, err,
						    "'weft events --fields' lists them, and a "
						    "string needs quotes"));
	}
	return NULL;
}

struct error *filter_check_types(const struct filter *filter, const struct event_type *const *types,
				 size_t count)
{
	// A clash is no mistake if another event has a field of that name that suits.
	struct expr expr = filter_expr(filter);
	for (size_t i = 0; i < count; i++) {
		struct error *clash = find_clash(filter, types[i]);
		for (size_t j = 0; clash && j < count; j++) {
			struct error *other = find_clash(filter, types[j]);
			bool has_as_many = !other;
			error_destroy(other);
			for (size_t n = 0; has_as_many && n < expr.node_count; n++)
				has_as_many = !has_name(types[i], &expr, expr.nodes[n]) ||
					      has_name(types[j], &expr, expr.nodes[n]);
			if (has_as_many)
				error_destroy(take_ptr(&clash));
		}
		if (clash)
			return error_context(clash, "for %s", types[i]->name);
	}
	return NULL;
}

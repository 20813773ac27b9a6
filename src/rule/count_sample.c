#include "rule/count_sample.h"

#include "rule/typed_filter.h"

void counting_yields(const struct counting *counting, const struct event_type *type,
		     struct yield ret[COUNT_FORMULAS])
{
	struct typed_names names = typed_names(type);
	for (int i = 0; i < COUNT_FORMULAS; i++) {
		struct expr expr = filter_expr(&counting->formulas[i].parsed);
		ret[i] = expr.node_count ?
				 binder_yield(&(struct binder){ .names = &names.names }, &expr) :
				 (struct yield){ .form = YIELD_NOTHING };
	}
}

struct field count_key_field(const struct event_type *type, const struct yield *yield)
{
	bool is_field = yield->is_name && yield->operand.bank == BANK_FIELDS;
	struct field field = is_field ? type->fields[yield->operand.word / 2] : (struct field){ 0 };
	field.type = yield->type;
	return field;
}

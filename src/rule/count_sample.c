#include "rule/count_sample.h"

#include "rule/typed_filter.h"

void count_spec_results(const struct count_spec *counting, const struct event_type *type,
			struct expr_result ret[COUNT_FORMULAS])
{
	struct typed_resolver names = typed_resolver(type);
	for (int i = 0; i < COUNT_FORMULAS; i++) {
		struct expr expr = filter_expr(&counting->formulas[i].parsed);
		ret[i] = expr.node_count ?
				 binder_bind_value(&(struct binder){ .names = &names.names },
						   &expr) :
				 (struct expr_result){ .form = EXPR_RESULT_NONE };
	}
}

struct field count_key_field(const struct event_type *type, const struct expr_result *result)
{
	bool is_field = result->is_name && result->operand.bank == BANK_FIELDS;
	struct field field = is_field ? type->fields[result->operand.word / 2] :
					(struct field){ 0 };
	field.type = result->type;
	return field;
}

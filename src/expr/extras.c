#include "expr/extras.h"

static const struct {
	char name[9];
	struct field_type type;
} extras[EXTRAS] = {
	[EXTRA_VPID] = { "vpid", { SHAPE_NUMBER, STYLE_DECIMAL, 4, true } },
	[EXTRA_VTID] = { "vtid", { SHAPE_NUMBER, STYLE_DECIMAL, 4, true } },
	[EXTRA_CPU] = { "cpu_id", { SHAPE_NUMBER, STYLE_DECIMAL, 4, true } },
	[EXTRA_PROCNAME] = { "procname", { SHAPE_STRING, STYLE_DECIMAL, 1, false } },
	[EXTRA_SPAN_ID] = { "span_id", { SHAPE_NUMBER, STYLE_DECIMAL, 8, false } },
	[EXTRA_DURATION] = { "duration", { SHAPE_NUMBER, STYLE_DECIMAL, 8, false } },
	[EXTRA_RET] = { "ret", { SHAPE_NUMBER, STYLE_DECIMAL, 8, true } },
};

const char *extra_name(enum extra extra)
{
	return extras[extra].name;
}

bool extra_find(enum expr_scope scope, struct word name, enum half half, struct operand *ret)
{
	unsigned end = scope == NAME_CONTEXT || half == HALF_WHOLE ? EXTRA_CONTEXTS :
		       scope == NAME_ENTRY || half == HALF_ENTRY   ? EXTRA_DURATION :
								     EXTRAS;
	for (unsigned extra = scope == NAME_CONTEXT ? 0 : EXTRA_CONTEXTS; extra < end; extra++) {
		if (word_equals(name, extras[extra].name)) {
			*ret = (struct operand){ extras[extra].type, BANK_EXTRAS, extra, NULL };
			return true;
		}
	}
	return false;
}

#include "runtime/filter/extras.h"

static const struct context_info span_fields[EXTRA_CARRIED] = {
	[EXTRA_SPAN_ID] = { "span_id", TYPE_U64 },
	[EXTRA_DURATION] = { "duration", TYPE_U64 },
	[EXTRA_RET] = { "ret", TYPE_I64 },
};

static bool find_in(const struct context_info *table, unsigned count, unsigned first_word,
		    struct substring name, struct operand *ret)
{
	for (unsigned i = 0; i < count; i++) {
		if (substring_equals(name, table[i].name)) {
			*ret = (struct operand){ .type = table[i].type,
						 .bank = BANK_EXTRAS,
						 .word = first_word + i };
			return true;
		}
	}
	return false;
}

bool extra_find_context(struct substring name, uint64_t contexts, struct operand *ret)
{
	return find_in(context_table, CONTEXT_COUNT, EXTRA_CONTEXTS, name, ret) &&
	       contexts & CONTEXT_BIT(ret->word - EXTRA_CONTEXTS);
}

bool extra_find_span_field(enum expr_scope scope, struct substring name, enum phase phase,
			   struct operand *ret)
{
	bool at_entry = scope == NAME_ENTRY || phase == PHASE_ENTRY;
	return phase != PHASE_INSTANT &&
	       find_in(span_fields, at_entry ? EXTRA_DURATION : EXTRA_CARRIED, 0, name, ret);
}

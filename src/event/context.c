#include "event/context.h"

#include "base/memory.h"
#include "base/nearest.h"

const struct context_info context_table[CONTEXT_COUNT] = {
	[CONTEXT_VPID] = { "vpid", { SHAPE_NUMBER, STYLE_DECIMAL, 4, true } },
	[CONTEXT_VTID] = { "vtid", { SHAPE_NUMBER, STYLE_DECIMAL, 4, true } },
};

static struct error *context_choose(const char *name, struct context_choice *choice)
{
	if (strcmp(name, "none") == 0) {
		choice->no_defaults = true;
		return NULL;
	}
	struct nearest nearest = { .typed = name };
	for (int context = 0; context < CONTEXT_COUNT; context++) {
		if (strcmp(name, context_table[context].name) == 0) {
			choice->added |= CONTEXT_BIT(context);
			return NULL;
		}
		nearest_offer(&nearest, context_table[context].name);
	}
	return nearest_advise(&nearest, error_usage("'%s' is not a context", name),
			      "use vpid, vtid or none");
}

struct error *contexts_parse(const char *list, struct context_choice *choice)
{
	scoped_free char *copy = xstrdup(list);
	struct error *err = NULL;
	for (char *rest = copy; rest && !err;)
		err = context_choose(strsep(&rest, ","), choice);
	return err;
}

uint64_t contexts_chosen(const struct context_choice *choice)
{
	return choice->added | (choice->no_defaults ? 0 : CONTEXTS_DEFAULT);
}

#include "event/context_choice.h"

#include <string.h>

#include "base/memory.h"
#include "base/nearest.h"

struct error *context_find(const char *name, enum context *ret)
{
	struct nearest nearest = { .typed = name };
	for (*ret = 0; *ret < CONTEXT_COUNT; ++*ret) {
		if (strcmp(name, context_table[*ret].name) == 0)
			return NULL;
		nearest_offer(&nearest, context_table[*ret].name);
	}
	return nearest_advise(&nearest, error_usage("'%s' is not a context", name),
			      "'weft events --contexts' lists them");
}

struct error *contexts_parse(const char *list, struct context_choice *choice)
{
	scoped_free char *copy = xstrdup(list);
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, ",");
		if (strcmp(name, "none") == 0) {
			choice->no_defaults = true;
			continue;
		}
		enum context context;
		struct error *err = context_find(name, &context);
		if (err)
			return err;
		choice->added |= CONTEXT_BIT(context);
	}
	return NULL;
}

uint64_t contexts_chosen(const struct context_choice *choice)
{
	return choice->added | (choice->no_defaults ? 0 : CONTEXTS_DEFAULT);
}

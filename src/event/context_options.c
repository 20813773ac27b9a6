#include "event/context_options.h"

#include <string.h>

#include "base/memory.h"
#include "base/nearest_name.h"
#include "base/units.h"

const char *const stack_kinds_names[STACK_BOTH + 1] = {
	[STACK_USER] = "user", [STACK_KERNEL] = "kernel", [STACK_BOTH] = "both"
};

struct error *stack_options_set_kinds(struct stack_options *options, const char *value)
{
	for (options->kinds = STACK_USER; options->kinds <= STACK_BOTH; options->kinds++)
		if (strcmp(value ? value : "both", stack_kinds_names[options->kinds]) == 0)
			return NULL;
	return error_usage("--stack takes user, kernel or both, not '%s'", value);
}

struct error *stack_options_set_unwinding(struct stack_options *options, const char *value)
{
	options->by_frame_pointers = strcmp(value, "fp") == 0;
	return options->by_frame_pointers || strcmp(value, "cfi") == 0 ?
		       NULL :
		       error_usage("--unwind takes cfi or fp, not '%s'", value);
}

struct error *stack_options_set_size(struct stack_options *options, const char *value)
{
	uint64_t size = 0;
	struct error *err = size_parse(value, &size);
	if (!err && (size < 256 || size > STACK_COPY_MAX))
		return error_usage("--stack-size must be from 256 to 128k, not '%s'", value);
	options->copy_size = size & ~7U;
	return err;
}

bool contexts_equal(const struct contexts *a, const struct contexts *b)
{
	bool equal = a->set == b->set;
	for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
		const struct extra_contexts *x = &a->extra[domain], *y = &b->extra[domain];
		equal &= x->stacks == y->stacks && x->counter_count == y->counter_count;
		for (unsigned i = 0; equal && i < x->counter_count; i++)
			equal = strcmp(x->counters[i].name, y->counters[i].name) == 0;
	}
	return equal;
}

struct error *context_find(const char *name, enum context *ret)
{
	struct nearest_name nearest = { .typed = name };
	for (*ret = 0; *ret < CONTEXT_COUNT; ++*ret) {
		if (strcmp(name, context_table[*ret].name) == 0)
			return NULL;
		nearest_consider(&nearest, context_table[*ret].name);
	}
	nearest_consider(&nearest, "callstack-user");
	nearest_consider(&nearest, "callstack-kernel");
	return nearest_advise(&nearest, error_usage("'%s' is not a context", name),
			      "'weft events --contexts' lists them");
}

/* Adds the counter "perf:cpu:NAME" or "perf:thread:NAME". NAME may be "raw:rNNN:LABEL". */
static struct error *add_counter(const char *name, struct contexts *contexts)
{
	bool of_cpu = text_has_prefix(name, "perf:cpu:");
	struct extra_contexts *extra =
		&contexts->extra[of_cpu ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS];
	if ((!of_cpu && !text_has_prefix(name, "perf:thread:")) ||
	    strlen(name) >= sizeof(extra->counters->name))
		return error_usage("write perf:thread:NAME for applications' events, or "
				   "perf:cpu:NAME for the kernel's");
	for (unsigned i = 0; i < extra->counter_count; i++)
		if (strcmp(extra->counters[i].name, name) == 0)
			return NULL;
	if (extra->counter_count == CONTEXT_COUNTERS_MAX)
		return error_usage("an event can carry at most %d counters", CONTEXT_COUNTERS_MAX);
	const char *event = strchr(name + strlen("perf:"), ':') + 1;
	bool is_raw = text_has_prefix(event, "raw:");
	event += is_raw ? strlen("raw:") : 0;
	scoped_free char *plain = xstrndup(event, strcspn(event, is_raw ? ":" : ""));
	struct counter_context *counter = &extra->counters[extra->counter_count++];
	memcpy(counter->name, name, strlen(name) + 1);
	return perf_event_spec_parse(plain, &counter->event);
}

static bool names_stack(const char *name, const char *kind)
{
	return (text_has_prefix(name, "callstack-") || text_has_prefix(name, "callstack_")) &&
	       strcmp(name + strlen("callstack-"), kind) == 0;
}

struct error *contexts_parse(const char *list, struct context_options *options)
{
	scoped_free char *copy = xstrdup(list);
	struct error *err = NULL;
	for (char *rest = copy; rest && !err;) {
		const char *name = perf_list_next(&rest);
		enum context context;
		if (strcmp(name, "none") == 0)
			options->no_defaults = true;
		else if (names_stack(name, "user") || names_stack(name, "kernel"))
			options->stacks |= names_stack(name, "user") ? STACK_USER : STACK_KERNEL;
		else if (text_has_prefix(name, "perf:"))
			err = add_counter(name, &options->added);
		else if (!(err = context_find(name, &context)))
			options->added.set |= CONTEXT_BIT(context);
	}
	return err;
}

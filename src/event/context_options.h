/* Contexts as users name them. */
#pragma once

#include "event/perf_event.h"
#include "runtime/event/context.h"
#include "runtime/event/stack.h"

enum domain { DOMAIN_APPLICATIONS, DOMAIN_KERNEL, DOMAINS };

struct counter_context {
	char name[80]; /* as it was typed */
	struct perf_event_spec event;
};

/* What events carry after the table's contexts: the counters, the kernel's stack, and the user's.
 */
struct extra_contexts {
	struct counter_context counters[CONTEXT_COUNTERS_MAX];
	unsigned counter_count;
	unsigned stacks;
};

struct contexts {
	uint64_t set;
	struct extra_contexts later[DOMAINS];
};

struct context_options {
	struct contexts added;
	unsigned stacks; /* for every event */
	bool no_defaults;
};

/* By the set of halves. */
extern const char *const stack_kinds_names[STACK_BOTH + 1];

/* For --stack, whose value may be NULL, --unwind and --stack-size. */
struct error *stack_options_set_kinds(struct stack_options *options, const char *value);
struct error *stack_options_set_unwinding(struct stack_options *options, const char *value);
struct error *stack_options_set_size(struct stack_options *options, const char *value);

bool contexts_equal(const struct contexts *a, const struct contexts *b);

struct error *context_find(const char *name, enum context *ret);

/* Takes a list of names, where "none" drops the defaults. */
struct error *contexts_parse(const char *list, struct context_options *options);

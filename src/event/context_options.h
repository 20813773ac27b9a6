/*
 * Parses the options that choose contexts: the extra values, such as a thread ID, a perf counter or
 * a call stack, that are recorded with every event.
 */
#pragma once

#include "event/perf_event.h"
#include "runtime/event/context.h"
#include "runtime/event/stack.h"

/* The two origins of events, which LTTng calls domains. */
enum domain { DOMAIN_APPLICATIONS, DOMAIN_KERNEL, DOMAIN_COUNT };

/* A perf counter whose value is recorded with each event. */
struct counter_context {
	char name[80]; /* the name that the user typed, such as "perf:thread:cycles" */
	struct perf_event_spec event;
};

/*
 * The perf counters and stacks that one domain's events carry. An event stores them after the
 * simple contexts of `context_table`, such as vtid, in this order: the counters, the kernel stack,
 * the user stack.
 */
struct extra_contexts {
	struct counter_context counters[CONTEXT_COUNTERS_MAX];
	unsigned counter_count;
	unsigned stacks; /* a set of STACK_USER and STACK_KERNEL */
};

/* All the contexts that a recording's events carry. */
struct contexts {
	uint64_t set; /* a CONTEXT_BIT() for each chosen simple context, such as vtid */
	struct extra_contexts extra[DOMAIN_COUNT];
};

/* The contexts that the user asked for, before the defaults and the rules' stacks are merged in. */
struct context_options {
	struct contexts added;
	unsigned stacks;  /* a set of STACK_USER and STACK_KERNEL to add to every rule */
	bool no_defaults; /* the list included "none", which leaves out the default contexts */
};

/* The word that --stack takes for each set of STACK_USER and STACK_KERNEL, indexed by that set. */
extern const char *const stack_kinds_names[STACK_BOTH + 1];

/* Applies the value of --stack. A NULL `value` asks for both the user and the kernel stack. */
struct error *stack_options_set_kinds(struct stack_options *options, const char *value);

/* Applies the value of --unwind, which is "cfi" or "fp". */
struct error *stack_options_set_unwinding(struct stack_options *options, const char *value);

/*
 * Applies the value of --stack-size, which is how many bytes of the user stack an event may copy.
 */
struct error *stack_options_set_size(struct stack_options *options, const char *value);

bool contexts_equal(const struct contexts *a, const struct contexts *b);

/*
 * Looks up a simple context, such as "vtid", by name. The error for an unknown name suggests the
 * most similar one.
 */
struct error *context_find(const char *name, enum context *ret);

/*
 * Adds the contexts in a comma-separated `list` to `options`. Besides simple contexts such as
 * "vtid", it accepts perf counters, call stacks, and "none", which leaves out the default contexts.
 */
struct error *contexts_parse(const char *list, struct context_options *options);

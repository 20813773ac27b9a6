/*
 * Lets filters and formulas run on the events of a trace. It lays out an event's fields and
 * contexts as the operands of a filter program (runtime/filter/program.h), which are arrays of
 * 64-bit words. A formula is an expression whose value is wanted, such as that of --weight.
 */
#pragma once

#include "ctf/read/reader.h"
#include "rule/formula.h"
#include "runtime/filter/extras.h"

/* Which contexts an expression can use on the events of one type, and where their values are. */
struct context_indexes {
	/*
	 * The set of contexts that the events carry, or that the reader can work out, such as
	 * `procname`. Each has its CONTEXT_BIT().
	 */
	uint64_t available;
	/* For each enum context, its index in an event's `context_values`, or -1. */
	int values[CONTEXT_COUNT];
};

/* Fills in `indexes` from `event`. The result holds for every event of its type. */
void context_indexes_find(struct context_indexes *indexes, const struct event *event);

/* The operands of one event, valid until the next is loaded. A zeroed struct is ready for use. */
struct operands {
	/* Two words for each field: its number or address, and its length. */
	const uint64_t *fields;
	/* The operands that are not fields, such as contexts, by enum extra. */
	uint64_t extras[EXTRAS];
	struct text words;  /* the storage of `fields` */
	struct text joined; /* holds a list of strings as the one text that a filter sees */
};

/* Loads an event's fields, and the contexts whose CONTEXT_BIT() is set in `wanted`. */
void operands_load(struct operands *operands, const struct reader *reader,
		   const struct event *event, const struct context_indexes *indexes,
		   uint64_t wanted);
void operands_destroy(struct operands *operands);

/* Evaluates one formula on events of any type. Set `formula` and `reader`, and zero the rest. */
struct evaluator {
	const struct formula *formula;
	const struct reader *reader;
	struct map bindings; /* the formula's program for each event type met so far */
	struct operands operands;
};

/*
 * Evaluates the formula on `event`. Returns false if it has no value there, as when the event lacks
 * a field. `ret_field` describes the value in `ret`, and both are valid until the next call.
 */
bool evaluator_run(struct evaluator *evaluator, const struct event *event, struct field *ret_field,
		   struct field_value *ret);
void evaluator_destroy(struct evaluator *evaluator);

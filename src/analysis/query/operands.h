/*
 * Lets filters and formulas run on the events of a trace, by laying out an event's fields and
 * contexts as the operands that a bound program reads.
 */
#pragma once

#include "ctf/read/reader.h"
#include "rule/formula.h"
#include "runtime/filter/extras.h"

/* Which contexts an expression can use on the events of one stream, and where their values are. */
struct context_indexes {
	/* A CONTEXT_BIT() for each context that is recorded or can be derived. */
	uint64_t available;
	int values[CONTEXT_COUNT]; /* indexes into an event's `context_values`, or -1 */
};

/* Finds the contexts of `event`. The result holds for every event of its type. */
void context_indexes_find(struct context_indexes *indexes, const struct event *event);

/* The operands of one event, valid until the next is loaded. A zeroed struct is ready for use. */
struct operands {
	const uint64_t *fields;
	uint64_t extras[EXTRAS];
	struct text words;  /* the storage of `fields` */
	struct text joined; /* scratch space for typed_load_words() */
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
	struct map bindings; /* the formula, as bound to each event type so far */
	struct operands operands;
};

/*
 * Evaluates the formula on `event`. Returns false if it has no value there, as when the event lacks
 * a field. `ret_field` describes the value in `ret`, and both are valid until the next call.
 */
bool evaluator_run(struct evaluator *evaluator, const struct event *event, struct field *ret_field,
		   struct field_value *ret);
void evaluator_destroy(struct evaluator *evaluator);

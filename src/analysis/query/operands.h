/* A trace's event as expressions read it. */
#pragma once

#include "ctf/read/reader.h"
#include "rule/formula.h"
#include "runtime/filter/extras.h"

/* Which contexts an event's stream has, and where. */
struct context_indexes {
	uint64_t available;
	int values[CONTEXT_COUNT]; /* indexes, for those that are recorded */
};

void context_indexes_find(struct context_indexes *indexes, const struct event *event);

/* All zeros is ready. They hold until the next event is loaded. */
struct operands {
	const uint64_t *fields;
	uint64_t extras[EXTRAS];
	struct text words;
	struct text joined;
};

/* Of the contexts, it reads only those wanted. */
void operands_load(struct operands *operands, const struct reader *reader,
		   const struct event *event, const struct context_indexes *indexes,
		   uint64_t wanted);
void operands_destroy(struct operands *operands);

/* Evaluates a formula on events of any type. Set the first two members, and zero the rest. */
struct evaluator {
	const struct formula *formula;
	const struct reader *reader;
	struct map bindings;
	struct operands operands;
};

/* False if it is unavailable. The field and the value hold until the next call. */
bool evaluate(struct evaluator *evaluator, const struct event *event, struct field *ret_field,
	      struct value *ret);
void evaluator_destroy(struct evaluator *evaluator);

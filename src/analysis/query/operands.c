#include "analysis/query/operands.h"

#include <stdlib.h>

#include "rule/rule.h"
#include "rule/typed_filter.h"

void context_indexes_find(struct context_indexes *indexes, const struct event *event)
{
	indexes->available = CONTEXT_BIT(CONTEXT_CPU) | CONTEXT_BIT(CONTEXT_PROCNAME) |
			     (event->pid_ns ? CONTEXT_BIT(CONTEXT_PID_NS) : 0);
	// In another tracer's kernel trace, thread attribution supplies the ids from the context
	// switches. They are the machine's ids, and serve as both kinds of context.
	if (event->is_kernel && !event->schema->is_from_weft)
		indexes->available |= CONTEXT_BIT(CONTEXT_VPID) | CONTEXT_BIT(CONTEXT_VTID) |
				      CONTEXT_BIT(CONTEXT_PID) | CONTEXT_BIT(CONTEXT_TID);
	for (int context = 0; context < CONTEXT_COUNT; context++) {
		const struct context_info *info = &context_table[context];
		indexes->values[context] = -1;
		for (size_t i = 0; i < event->context->field_count; i++) {
			const struct field *field = &event->context->fields[i];
			if (strcmp(field->name, info->name) != 0 ||
			    field->type.shape != info->type.shape)
				continue;
			indexes->values[context] = (int)i;
			indexes->available |= CONTEXT_BIT(context);
		}
	}
}

static void read_contexts(const struct reader *reader, const struct event *event,
			  const struct context_indexes *indexes, uint64_t wanted, uint64_t *words)
{
	const struct thread_name *thread = reader_thread_name(reader, event);
	words[CONTEXT_PROCNAME] = (uintptr_t)(thread ? thread->thread : "");
	words[CONTEXT_VPID] = words[CONTEXT_PID] = event->pid;
	words[CONTEXT_VTID] = words[CONTEXT_TID] = event->tid;
	words[CONTEXT_CPU] = event->cpu;
	words[CONTEXT_PID_NS] = event->pid_ns;
	for (uint64_t set = wanted; set;) {
		enum context context = contexts_take(&set);
		if (indexes->values[context] < 0)
			continue;
		const struct field_value *value = &event->context_values[indexes->values[context]];
		bool is_number = context_table[context].type.shape == SHAPE_NUMBER;
		words[context] = is_number ? value->number : (uintptr_t)value->data;
	}
}

void operands_load(struct operands *operands, const struct reader *reader,
		   const struct event *event, const struct context_indexes *indexes,
		   uint64_t wanted)
{
	uint64_t *words = (void *)text_reserve(&operands->words,
					       2 * event->type->field_count * sizeof(*words));
	typed_load_words(event->type, event->values, words, &operands->joined);
	operands->fields = words;
	if (wanted)
		read_contexts(reader, event, indexes, wanted, operands->extras + EXTRA_CONTEXTS);
}

void operands_destroy(struct operands *operands)
{
	text_destroy(&operands->words);
	text_destroy(&operands->joined);
}

struct bound_formula {
	struct context_indexes indexes;
	struct filter_program program;
	struct expr_result result;
};

static void destroy_binding(void *bound)
{
	program_destroy(&((struct bound_formula *)bound)->program);
	free(bound);
}

void evaluator_destroy(struct evaluator *evaluator)
{
	map_destroy(&evaluator->bindings, destroy_binding);
	operands_destroy(&evaluator->operands);
}

bool evaluator_run(struct evaluator *evaluator, const struct event *event, struct field *ret_field,
		   struct field_value *ret)
{
	// An exit that the trace filter has merged with its entry keeps the exit's index, but has a
	// type that depends on the entry. So the key has both.
	uint64_t key = (uintptr_t)event->type ^ (uint64_t)event->type_index << 48;
	struct bound_formula *bound = map_get(&evaluator->bindings, key);
	if (!bound) {
		map_put(&evaluator->bindings, key, bound = xcalloc(1, sizeof(*bound)));
		context_indexes_find(&bound->indexes, event);
		struct typed_resolver names = typed_resolver(event->type);
		names.contexts = bound->indexes.available;
		bound->result = formula_bind(evaluator->formula, &names.names, &bound->program);
	}
	const struct expr_result *result = &bound->result;
	struct operands *operands = &evaluator->operands;
	if (result->form == EXPR_RESULT_NONE)
		return false;
	if (result->is_name && result->operand.bank == BANK_FIELDS) {
		*ret_field = event->type->fields[result->operand.word / 2];
		*ret = event->values[result->operand.word / 2];
		return true;
	}
	operands_load(operands, evaluator->reader, event, &bound->indexes,
		      bound->program.reads_extras ? bound->indexes.available : 0);
	*ret_field = (struct field){ evaluator->formula->text, .type = result->type };
	if (result->form == EXPR_RESULT_NUMBER)
		return program_compute(&bound->program, operands->fields, operands->extras,
				       &ret->number);
	ret->data = (const char *)(uintptr_t)operands->extras[result->operand.word];
	ret->count = strlen(ret->data);
	return true;
}

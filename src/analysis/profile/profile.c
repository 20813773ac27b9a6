#include "analysis/profile/profile.h"

#include <stdlib.h>

#include "analysis/profile/off_cpu.h"
#include "analysis/query/operands.h"
#include "analysis/state/trace_state.h"
#include "base/escape.h"

/* Deeper stacks are in no trace of ours, and trees are walked by recursion. */
enum { FRAMES_MAX = STACK_DEPTH_MAX * SOURCE_PLACES_MAX };

struct profile_node *gatherer_child(struct gatherer *gatherer, struct profile_node *parent,
				    const char *text, bool is_kernel)
{
	gatherer->safe.length = 0;
	escape_terminal(&gatherer->safe, text, strlen(text));
	const char *name = text_string(&gatherer->safe);
	size_t low = 0;
	for (size_t high = parent->child_count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct profile_node *child = parent->children[middle];
		int order = is_kernel != child->is_kernel ? is_kernel - child->is_kernel :
							    strcmp(name, child->name);
		if (!order)
			return child;
		low = order > 0 ? middle + 1 : low;
		high = order > 0 ? high : middle;
	}
	*array_push(parent->children, parent->child_count) = NULL;
	memmove(parent->children + low + 1, parent->children + low,
		(parent->child_count - 1 - low) * sizeof(struct profile_node *));
	struct profile_node *child = parent->children[low] = xcalloc(1, sizeof(*child));
	*child = (struct profile_node){ xstrdup(name), .is_kernel = is_kernel };
	return child;
}

static struct profile_node *process_node(struct gatherer *gatherer, const struct event *event)
{
	const struct thread_name *thread = reader_thread(gatherer->stacks.reader, event);
	return gatherer_child(gatherer, &gatherer->profile->root,
			      thread && *thread->process ? thread->process : "[unknown]", false);
}

struct profile_node *gatherer_find_stack(struct gatherer *gatherer, const struct event *event)
{
	struct profile_node *node = NULL;
	for (unsigned half = STACK_USER; half <= STACK_KERNEL; half++) {
		struct named_stack stack;
		stack_read(&gatherer->stacks, event, half, &stack);
		if (!node && (stack.count || stack.is_incomplete))
			node = process_node(gatherer, event);
		if (stack.is_incomplete || stack.count > FRAMES_MAX)
			node = gatherer_child(gatherer, node, INCOMPLETE_FRAME,
					      half == STACK_KERNEL);
		for (size_t i = stack.count > FRAMES_MAX ? FRAMES_MAX : stack.count; i-- > 0;) {
			gatherer->plain.length = 0;
			frame_describe(&gatherer->plain, &stack.frames[i]);
			node = gatherer_child(gatherer, node, text_string(&gatherer->plain),
					      half == STACK_KERNEL);
		}
	}
	gatherer->profile->stacks += node != NULL;
	return node;
}

static void add_weight(uint64_t *sum, uint64_t weight)
{
	if (__builtin_add_overflow(*sum, weight, sum))
		*sum = UINT64_MAX;
}

void profile_add_weight(struct profile_node *node, uint64_t weight)
{
	add_weight(&node->own, weight);
}

/* So that a pair counts once. */
static bool repeats_entry(struct gatherer *gatherer, const struct event_type *type)
{
	scoped_free char *name = type->half ? event_type_half_name(type, HALF_EXIT) : NULL;
	uint64_t key = name ? text_hash(name) : 0;
	if (type->half == HALF_ENTRY)
		map_put(&gatherer->entries, key, gatherer);
	return type->half > HALF_ENTRY && event_type_exit_fields(type) == type->field_count &&
	       map_get(&gatherer->entries, key);
}

static bool weigh(struct evaluator *evaluator, const struct event *event, uint64_t *ret)
{
	struct field field;
	struct value value;
	if (!evaluate(evaluator, event, &field, &value) || field.type.shape != SHAPE_NUMBER)
		return false;
	if (field.type.style != STYLE_FLOAT) {
		*ret = value.number;
		return !field.type.is_signed || (int64_t)value.number >= 0;
	}
	double real = value_float(value.number, field.type);
	*ret = real >= 0 && real < 0x1p63 ? (uint64_t)(real + 0.5) : 0;
	return real >= 0 && real < 0x1p63;
}

static uint64_t add_up(struct profile_node *node)
{
	node->total = node->own;
	for (size_t i = 0; i < node->child_count; i++)
		add_weight(&node->total, add_up(node->children[i]));
	return node->total;
}

void gatherer_begin(struct gatherer *gatherer, struct profile *profile, const struct reader *reader,
		    bool keeps_mangling)
{
	*profile = (struct profile){ .root.name = xstrdup("all") };
	*gatherer = (struct gatherer){ profile,
				       .stacks = { reader, .keeps_mangling = keeps_mangling } };
}

void gatherer_count(struct gatherer *gatherer, const struct event *event)
{
	struct profile_node *node = event_has_stack(event) &&
						    !repeats_entry(gatherer, event->type) ?
					    gatherer_find_stack(gatherer, event) :
					    NULL;
	if (node)
		node->own++;
}

struct profile_node *gatherer_find(struct gatherer *gatherer, const struct event *event)
{
	struct profile_node *node = gatherer_find_stack(gatherer, event);
	return node ? node :
		      gatherer_child(gatherer, process_node(gatherer, event), "[no stack]", false);
}

void gatherer_end(struct gatherer *gatherer)
{
	add_up(&gatherer->profile->root);
	stack_reader_destroy(&gatherer->stacks);
	map_destroy(&gatherer->entries, NULL);
	text_destroy(&gatherer->plain);
	text_destroy(&gatherer->safe);
}

struct weigher {
	struct gatherer *gatherer;
	struct evaluator evaluator;
	struct story story; /* only for a weight that needs a pair's exit */
};

static void add_event(struct weigher *weigher, const struct event *event)
{
	uint64_t weight = 1;
	struct profile_node *node = gatherer_find_stack(weigher->gatherer, event);
	if (node && (!weigher->evaluator.formula || weigh(&weigher->evaluator, event, &weight)))
		add_weight(&node->own, weight);
	else if (node)
		weigher->gatherer->profile->unweighed++;
}

/* It is weighed by its entry's fields and its duration so far. */
static void add_unfinished(void *argument, const struct opening *opening, bool is_at_end UNUSED,
			   const struct instance *unfinished)
{
	struct weigher *weigher = argument;
	if (!unfinished || !opening->is_wanted || !opening->entry)
		return;
	struct event whole = pair_filter_join(&weigher->story.filter, opening->entry, NULL,
					      unfinished->duration);
	add_event(weigher, &whole);
}

static void gather_events(struct gatherer *gatherer, struct query *query,
			  const struct formula *formula)
{
	static const struct chosen_pairs none;
	struct weigher weigher = { gatherer, .evaluator = { formula, .reader = query->reader } };
	struct story *story = &weigher.story;
	struct expr expr = formula ? filter_expr(&formula->parsed) : (struct expr){ 0 };
	bool weighs_pairs = expr_needs_exit(&expr);
	if (weighs_pairs) {
		error_destroy(story_init(story, query->reader, &none, false));
		story_follow_query(story, query);
		story->pairs.on_unended = add_unfinished;
		story->pairs.argument = &weigher;
	}
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(query, &is_wanted));) {
		if (weighs_pairs)
			story_take(story, event, is_wanted);
		if (!event->type)
			gatherer->profile->lost += event->lost;
		else if (is_wanted && !repeats_entry(gatherer, event->type))
			add_event(&weigher, event);
	}
	if (weighs_pairs)
		story_finish(story);
	evaluator_destroy(&weigher.evaluator);
	story_destroy(story);
}

void profile_gather(struct profile *profile, struct query *query, const struct weighing *weighing)
{
	struct gatherer gatherer;
	gatherer_begin(&gatherer, profile, query->reader, weighing->keeps_mangling);
	if (weighing->is_off_cpu)
		off_cpu_gather(&gatherer, query);
	else
		gather_events(&gatherer, query, weighing->formula);
	gatherer_end(&gatherer);
}

static void node_destroy(struct profile_node *node)
{
	for (size_t i = 0; i < node->child_count; i++) {
		node_destroy(node->children[i]);
		free(node->children[i]);
	}
	free(node->children);
	free(node->name);
}

void profile_destroy(struct profile *profile)
{
	node_destroy(&profile->root);
}

static void fold(struct text *out, struct text *path, const struct profile_node *node)
{
	size_t before = path->length;
	text_puts(path, before ? ";" : "");
	for (const char *at = node->name; *at; at++)
		text_putc(path, *at == ';' ? ':' : *at);
	text_puts(path, node->is_kernel ? "_[k]" : "");
	if (node->own) {
		text_printf(out, "%s ", text_string(path));
		text_unsigned(out, node->own, 0);
		text_putc(out, '\n');
	}
	for (size_t i = 0; i < node->child_count; i++)
		fold(out, path, node->children[i]);
	path->length = before;
}

void profile_fold(struct text *out, const struct profile *profile)
{
	scoped_text struct text path = { 0 };
	for (size_t i = 0; i < profile->root.child_count; i++)
		fold(out, &path, profile->root.children[i]);
}

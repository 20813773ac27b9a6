#include "analysis/format/tree_gather.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/tree_gaps.h"
#include "event/lttng_helper_events.h"

/*
 * Each time that this many more pairs are open, the calls that an exception has left are given up.
 * Otherwise they would push out the oldest open call, which is usually still running.
 */
enum { OPEN_PAIRS_PER_SWEEP = 1 << 16 };

struct gatherer {
	struct call_tree *tree;
	int64_t order;	     /* the number of the current event */
	struct text scratch; /* a node that is being made, followed by its text */
	/* By kind, how many pairs have begun and have no exit so far. */
	uint64_t without_exit[NODE_SYSCALL + 1];
	size_t awaited;	   /* how many shown pairs may still get an exit */
	size_t next_sweep; /* the number of open pairs at which to sweep */
	bool has_given_up; /* whether a call or span was given up before the end of the trace */
	bool has_shown;
	bool is_finishing; /* whether the last event has been read */
};

static struct tree_thread *find_thread(struct call_tree *tree, struct thread *thread,
				       const struct event *event)
{
	if (!thread->user_data) {
		struct tree_thread *added = thread->user_data = xcalloc(1, sizeof(*added));
		*added = (struct tree_thread){
			thread, tree->thread_count, INT64_MAX, INT64_MIN,
			.clock_offset = (int64_t)((uint64_t)event->wall_time - event->time)
		};
		*array_push(tree->threads, tree->thread_count) = added;
	}
	return thread->user_data;
}

static struct tree_node *node_in(const struct text *storage)
{
	return (void *)storage->data;
}

/* Replaces the contents of `storage` with a node that begins at `event`, and has no text yet. */
static struct tree_node *begin_node(struct gatherer *gatherer, struct text *storage,
				    const struct event *event, bool is_shown)
{
	struct call_tree *tree = gatherer->tree;
	uint32_t thread = find_thread(tree, tree->state.thread, event)->number;
	storage->length = 0;
	struct tree_node *node = (void *)text_reserve(storage, sizeof(*node));
	*node = (struct tree_node){ { event->wall_time, gatherer->order },
				    .name = event->type->name,
				    .thread = thread,
				    .end_thread = thread,
				    .kind = NODE_EVENT,
				    .is_shown = is_shown };
	storage->length = offsetof(struct tree_node, text);
	return node;
}

/* Appends the event's fields from `first` up to `end`, or its contexts. This may move the node. */
static void add_part(struct gatherer *gatherer, struct text *storage, enum node_part part,
		     const struct event *event, size_t first, size_t end)
{
	size_t before = storage->length;
	if (part == PART_CONTEXTS)
		print_contexts(&gatherer->tree->printer, storage, event);
	else
		print_field_range(&gatherer->tree->printer, storage, event, first, end);
	node_in(storage)->lengths[part] = storage->length - before;
}

/* Appends the event's fields from `first` on, and its contexts. */
static void add_fields(struct gatherer *gatherer, struct text *storage, const struct event *event,
		       size_t first)
{
	add_part(gatherer, storage, PART_FIELDS, event, first, event->type->field_count);
	add_part(gatherer, storage, PART_CONTEXTS, event, 0, 0);
}

static void add_node(struct gatherer *gatherer, const struct tree_node *node)
{
	struct call_tree *tree = gatherer->tree;
	struct tree_thread *thread = tree->threads[node->thread];
	// A rejected node matters only for showing where a shown pair without an exit is over.
	if (!node->is_shown && !thread->open_count)
		return;
	if (node->is_shown) {
		thread->first = MIN(thread->first, node->begin.time);
		thread->last =
			MAX(thread->last, node->has_exit ? node->end.time : node->begin.time);
	}
	gatherer->has_shown |= node->is_shown;
	tree->has_loose_calls |= node->kind == NODE_CALL &&
				 (!node->has_exit || node->end_thread != node->thread);
	tree_sort_add(tree->nodes, node, node->text);
}

/* Returns how many of the first fields of a pair's event only serve to identify the pair. */
static size_t identifying_fields(const struct tree_node *node)
{
	return node->kind == NODE_CALL ? CALL_CALLER_FIELD + 1 : node->kind == NODE_SPAN;
}

static enum node_kind kind_of(const struct event_type *type)
{
	if (type->phase && !type->selectors)
		return NODE_SPAN;
	if (type->phase && text_has_prefix(type->selectors, "syscall:"))
		return NODE_SYSCALL;
	return (type->phase && type_is_call(type)) || function_event_phase(type) ? NODE_CALL :
										   NODE_EVENT;
}

/* Sets the node's name, and what tells where a call belongs. `pair` may be NULL. */
static void describe_pair(struct call_tree *tree, struct tree_node *node, const struct event *event,
			  const struct pair_type *pair)
{
	const struct event_type *type = event->type;
	node->kind = kind_of(type);
	if (pair) {
		node->name = pair->name;
	} else if (type->phase) {
		scoped_free char *name = event_type_phase_name(type, PHASE_INSTANT);
		node->name = string_map_enter(&tree->pair_names, string_key(name))->key;
	}
	if (node->kind != NODE_CALL || !type->field_count)
		return;
	uint64_t address = event->values[CALL_FUNCTION_FIELD].number;
	const struct tree_function *function = tree_names_find(&tree->names, event, address);
	node->name = function->name ? function->name : node->name;
	node->function = function->number;
	node->is_in_kernel = is_kernel_address(address);
	if (type->field_count <= CALL_CALLER_FIELD || !event->values[CALL_CALLER_FIELD].number)
		return;
	node->return_address = event->values[CALL_CALLER_FIELD].number;
	node->caller = tree_names_find(&tree->names, event, node->return_address)->number;
}

static bool ends_calls(const struct type_info *info)
{
	return info->kind == EVENT_KIND_EXIT || info->kind == EVENT_KIND_EXEC ||
	       info->kind == EVENT_KIND_EXIT_CALL || info->kind == EVENT_KIND_EXIT_GROUP_CALL;
}

static void take_entry(struct gatherer *gatherer, const struct event *event, bool is_wanted)
{
	struct call_tree *tree = gatherer->tree;
	struct open_pair *open = tree->state.begun;
	struct text *storage = open ? &open->user_data : &gatherer->scratch;
	struct tree_node *node = begin_node(gatherer, storage, event, is_wanted);
	describe_pair(tree, node, event, open ? open->type : NULL);
	node->has_entry = true;
	// The events of an instrumented function have no phase, and lack its arguments.
	node->has_arguments = is_wanted && event->type->phase;
	node->ends_calls = ends_calls(tree->state.info);
	node->is_exit_unknown = open ? !open->declared_type->has_exits : !node->ends_calls;
	tree->threads[node->thread]->open_count += is_wanted;
	tree->threads[node->thread]->latest_exit = (struct call_exit){ 0 };
	gatherer->without_exit[node->kind] += open != NULL;
	gatherer->awaited += open && is_wanted;
	if (node->has_arguments)
		add_fields(gatherer, storage, event, identifying_fields(node));
	if (!open)
		add_node(gatherer, node_in(storage));
}

static void take_abandoned(void *argument, const struct open_pair *open, bool is_at_end,
			   const struct pair_instance *unfinished)
{
	(void)is_at_end;
	(void)unfinished;
	struct gatherer *gatherer = argument;
	struct tree_node *node = node_in(&open->user_data);
	gatherer->awaited -= node->is_shown;
	gatherer->has_given_up |= node->kind != NODE_SYSCALL;
	// Its thread has gone on, so a system call that was given up on the way did return.
	node->is_exit_unknown |= node->kind == NODE_SYSCALL && !gatherer->is_finishing;
	add_node(gatherer, node);
}

/* Makes the node of a pair whose entry is missing. */
static struct tree_node *begin_at_exit(struct gatherer *gatherer, const struct event *event)
{
	struct call_tree *tree = gatherer->tree;
	const struct pair_instance *instance = tree->state.ended;
	const struct pair_type *pair = tree->state.info->ends;
	if (pair && pair->kind == PAIR_INSTRUMENTED && event->type->field_count)
		pair = type_infos_find_function(&tree->state.infos, event);
	struct tree_node *node = begin_node(gatherer, &gatherer->scratch, event, false);
	describe_pair(tree, node, event, pair);
	tree->may_have_returned[node->kind] |= gatherer->has_given_up;
	if (!instance)
		return node;
	int64_t begin = (int64_t)(event->wall_time - MIN(instance->duration, event->time));
	// A pair that a filter has judged seems to begin late. If the entry is merely missing, the
	// beginning is exact.
	if (event_type_exit_field_count(event->type) < event->type->field_count ||
	    (!tree->state.pairs.may_lack_events && tree->begin == INT64_MIN))
		node->lead = MIN((uint64_t)begin - instance->begin, UINT32_MAX);
	node->begin =
		(struct tree_position){ (int64_t)((uint64_t)begin - node->lead), -gatherer->order };
	return node;
}

/* Appends the result, and first the entry's fields if only the exit has them. */
static void add_exit_fields(struct gatherer *gatherer, struct text *storage,
			    const struct event *event)
{
	struct tree_node *node = node_in(storage);
	const struct event_type *type = event->type;
	size_t first = identifying_fields(node);
	size_t end = type->phase ? event_type_exit_field_count(type) : type->field_count;
	if (!node->has_arguments) {
		node->has_arguments = end < type->field_count;
		add_fields(gatherer, storage, event, end);
	}
	add_part(gatherer, storage, PART_RESULT, event, first, end);
}

/*
 * Gives a chain of tail calls one end. A single return instruction ends them all, but their probes
 * run one after another, and in any order.
 */
static void join_tail_calls(struct call_exit *latest, struct tree_node *node,
			    const struct pair_instance *instance)
{
	int result = instance && instance->has_ret ? (uint8_t)instance->ret : -1;
	if (node->return_address && node->return_address == latest->return_address &&
	    node->function != latest->function &&
	    (result < 0 || latest->result < 0 || result == latest->result) &&
	    (uint64_t)node->end.time - latest->end.time < NS_PER_MS &&
	    position_is_before(node->begin, latest->end))
		node->end = latest->end;
	*latest = (struct call_exit){ node->end, node->return_address, node->function, result };
}

static bool is_successful_exec(const struct pair_instance *instance)
{
	return instance->type->kind == PAIR_SYSCALL && instance->has_ret && !instance->ret &&
	       text_has_prefix(pair_syscall_name(instance->type), "execve");
}

static void take_exit(struct gatherer *gatherer, const struct event *event, bool is_wanted)
{
	struct call_tree *tree = gatherer->tree;
	const struct pair_instance *instance = tree->state.ended;
	struct text *storage = &gatherer->scratch;
	struct tree_node *node;
	if (instance && instance->open_pair) {
		const struct text *saved = &instance->open_pair->user_data;
		storage->length = 0;
		text_reserve(storage, sizeof(*node));
		text_add(storage, saved->data, saved->length);
		node = node_in(storage);
		node->end_thread = instance->ends_on_other_thread ?
					   find_thread(tree, tree->state.thread, event)->number :
					   node->thread;
		// A pair that has moved stays loose on its first thread.
		tree->threads[node->thread]->open_count -= node->is_shown &&
							   !instance->ends_on_other_thread;
		gatherer->without_exit[node->kind]--;
		gatherer->awaited -= node->is_shown;
	} else {
		node = begin_at_exit(gatherer, event);
	}
	node->is_shown |= is_wanted;
	node->end = (struct tree_position){ event->wall_time, gatherer->order };
	join_tail_calls(&tree->threads[node->end_thread]->latest_exit, node, instance);
	node->has_exit = true;
	node->has_duration = instance;
	node->duration = instance ? instance->duration : 0;
	node->ends_calls = instance && is_successful_exec(instance);
	if (node->is_shown)
		add_exit_fields(gatherer, storage, event);
	add_node(gatherer, node_in(storage));
}

/* Returns whether a single event may have been written while its thread was in the kernel. */
static bool may_be_in_kernel(const struct event *event)
{
	return event->is_kernel && !type_is_user_probe(event->type);
}

static void take_single(struct gatherer *gatherer, const struct event *event, bool is_wanted)
{
	bool is_last = ends_calls(gatherer->tree->state.info);
	if (!is_wanted && !is_last)
		return;
	struct tree_node *node = begin_node(gatherer, &gatherer->scratch, event, is_wanted);
	node->is_in_kernel = may_be_in_kernel(event);
	node->ends_calls = is_last;
	if (is_wanted)
		add_fields(gatherer, &gatherer->scratch, event, 0);
	add_node(gatherer, node_in(&gatherer->scratch));
}

static void take_gap(struct gatherer *gatherer, const struct event *event)
{
	struct call_tree *tree = gatherer->tree;
	for (int kind = 0; kind <= NODE_SYSCALL; kind++)
		tree->may_have_returned[kind] |= gatherer->without_exit[kind] > 0;
	if (event->wall_time <= tree->end)
		tree_gaps_note(tree, event, ++gatherer->order);
}

static void take_event(struct gatherer *gatherer, const struct event *event, bool is_wanted)
{
	struct trace_state *state = &gatherer->tree->state;
	if (!event->type || event->gap)
		take_gap(gatherer, event);
	trace_state_take(state, event, is_wanted);
	if (!event->type)
		return;
	gatherer->order++;
	enum phase phase = event->type->phase ? event->type->phase :
						function_event_phase(event->type);
	if (kind_of(event->type) == NODE_EVENT)
		take_single(gatherer, event, is_wanted);
	else if (state->begun || phase == PHASE_ENTRY)
		take_entry(gatherer, event, is_wanted);
	else
		take_exit(gatherer, event, is_wanted);
	if (state->pairs.open_count >= gatherer->next_sweep) {
		pairs_abandon_unwound(&state->pairs);
		gatherer->next_sweep = state->pairs.open_count + OPEN_PAIRS_PER_SWEEP;
	}
}

struct error *call_tree_gather(struct call_tree *tree, struct query *query,
			       const struct printer *printer)
{
	static const struct custom_pairs no_custom_pairs;
	bool keeps_mangling = printer->stacks.keeps_mangling;
	*tree = (struct call_tree){ *printer,
				    .names = { query->reader, .keeps_mangling = keeps_mangling },
				    .nodes = tree_sort_create(), .begin = query->begin,
				    .end = query->end };
	struct trace_state *state = &tree->state;
	struct error *err =
		trace_state_init(state, query->reader, &no_custom_pairs, keeps_mangling);
	if (err)
		return err;
	struct gatherer gatherer = { tree, .next_sweep = OPEN_PAIRS_PER_SWEEP };
	state->pairs.on_abandoned = take_abandoned;
	state->pairs.argument = &gatherer;

	query->end = INT64_MAX;
	bool is_wanted;
	for (const struct event *event; !tree_sort_has_failed(tree->nodes) &&
					(event = query_next_any(query, &is_wanted)) &&
					(event->wall_time <= tree->end || gatherer.awaited);)
		take_event(&gatherer, event, is_wanted && event->wall_time <= tree->end);
	gatherer.is_finishing = true;
	trace_state_finish(state);
	query->end = tree->end;
	query->has_passed = gatherer.has_shown;

	for (int kind = 0; kind <= NODE_SYSCALL; kind++)
		tree->may_have_returned[kind] |= recordings_lack_time(&state->infos.recordings);
	tree_gaps_add_nodes(tree);
	text_destroy(&gatherer.scratch);
	state->pairs.argument = NULL;
	return tree_sort_check(tree->nodes);
}

void call_tree_destroy(struct call_tree *tree)
{
	printer_destroy(&tree->printer);
	trace_state_destroy(&tree->state);
	tree_names_destroy(&tree->names);
	tree_sort_destroy(tree->nodes);
	string_map_destroy(&tree->pair_names, NULL);
	free(tree->threads);
	free(tree->gaps);
}

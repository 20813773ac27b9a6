#include "analysis/report/gather.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/report/explain.h"
#include "analysis/report/notes.h"
#include "analysis/report/slowest.h"
#include "analysis/report/thread_rows.h"
#include "analysis/report/unfinished.h"

enum { OF_SAMPLES, OF_OTHERS, PROFILES };

/* What only the first pass over the traces needs. */
struct gatherer {
	struct report *report;
	uint64_t *counts; /* the number of wanted events of each type, by `type_index` */
	struct profile profiles[PROFILES];
	struct profile_builder builders[PROFILES];
	uint64_t *step_events; /* the count in `report->rates` for the present step */
	int64_t step_end;      /* the wall time at which that step ends */
};

/*
 * Returns the index of the step of `report->rates` for `time`, and lengthens the steps if need be.
 */
static size_t find_step(struct report *report, int64_t time)
{
	struct rates *rates = &report->rates;
	uint64_t offset = report->state.has_begun && time > report->state.first ?
				  (uint64_t)time - report->state.first :
				  0;
	for (; offset / rates->step >= RATE_STEPS; rates->step *= 2) {
		for (size_t i = 0; i < RATE_STEPS; i++) {
			bool is_kept = i < RATE_STEPS / 2;
			rates->events[i] =
				is_kept ? rates->events[2 * i] + rates->events[2 * i + 1] : 0;
			rates->lost[i] = is_kept ? rates->lost[2 * i] + rates->lost[2 * i + 1] : 0;
		}
	}
	return offset / rates->step;
}

static void begin_step(struct gatherer *gatherer, int64_t time)
{
	struct report *report = gatherer->report;
	size_t step = find_step(report, time);
	gatherer->step_events = &report->rates.events[step];
	gatherer->step_end =
		(int64_t)((uint64_t)report->state.first + (step + 1) * report->rates.step);
}

static void take_loss(struct gatherer *gatherer, const struct event *event)
{
	struct report *report = gatherer->report;
	const struct loss_cause *cause = loss_cause(event->loss_cause);
	size_t i = 0;
	while (i < report->loss_count && report->losses[i].cause != cause)
		i++;
	if (i == report->loss_count)
		array_push(report->losses, report->loss_count)->cause = cause;
	report->losses[i].count += event->lost;
	report->first_loss = report->lost ? report->first_loss : event->wall_time;
	report->last_loss = MAX(report->last_loss, loss_end(event));
	report->lost += event->lost;
	report->rates.lost[find_step(report, event->wall_time)] += event->lost;
	gatherer->step_end = INT64_MIN;
}

static inline void take_instance(struct gatherer *gatherer, const struct pair_instance *instance,
				 const struct event *exit)
{
	struct pair_stats *pair = instance->type->user_data ?
					  instance->type->user_data :
					  report_add_pair(gatherer->report, instance->type);
	pair->shortest = pair->count++ ? MIN(pair->shortest, instance->duration) :
					 instance->duration;
	pair->longest = MAX(pair->longest, instance->duration);
	pair->total += instance->duration;
	pair->self_time += instance->self_time;
	pair->errors += instance->has_failed;
	pair->may_have_errors |= instance->may_have_failed;
	latency_histogram_add(&pair->latency_histogram, instance->duration);
	if (instance->duration >= pair->threshold && gatherer->report->options->slowest)
		report_keep_slow(gatherer->report, pair, instance, exit);
}

static void read_through(struct gatherer *gatherer, struct query *query)
{
	struct report *report = gatherer->report;
	struct trace_state *state = &report->state;
	trace_state_follow_query(state, query);
	report_watch_unfinished(report, state);
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(query, &is_wanted));) {
		if (!event->type) {
			trace_state_take_gap(state, event);
			take_loss(gatherer, event);
			continue;
		}
		is_wanted = trace_state_take(state, event, is_wanted);
		if (report->heap.calls)
			heap_take(&report->heap, event, is_wanted);
		if (!is_wanted)
			continue;
		if (event->wall_time >= gatherer->step_end)
			begin_step(gatherer, event->wall_time);
		++*gatherer->step_events;
		gatherer->counts[event->type_index]++;
		if (state->ended)
			take_instance(gatherer, state->ended, event);
		// This is a quick test for a stack. Only stacks and names are contexts of varying
		// size.
		if (event->context->fixed_count != event->context->step_count)
			profile_builder_count(
				&gatherer->builders[state->info->kind == EVENT_KIND_SAMPLE ?
							    OF_SAMPLES :
							    OF_OTHERS],
				event);
	}
	trace_state_finish(state);
	report->has_window = query->has_later_events || state->is_cut_short ||
			     state->window_begin != INT64_MAX;
	find_step(report, state->last);
}

static void count_pauses(struct report *report, const struct pauses *pauses)
{
	for (struct pause pause = { .end = report->state.first };
	     pauses_find_overlap(pauses, pause.end, report->state.last, &pause); report->pauses++)
		report->paused += (uint64_t)pause.end - pause.begin;
}

static int descending(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct event_stats *)a)->name, ((const struct event_stats *)b)->name);
}

static int by_count(const void *a, const void *b)
{
	int order = descending(((const struct event_stats *)a)->count,
			       ((const struct event_stats *)b)->count);
	return order ? order : by_name(a, b);
}

static void list_events(struct report *report, const uint64_t *counts, const struct reader *reader)
{
	size_t type_count, count = 0;
	const struct event_type *const *types = reader_types(reader, &type_count);
	struct event_stats *events = report->events = xcalloc(type_count, sizeof(*events));
	for (size_t i = 0; i < type_count; i++)
		if (counts[i])
			events[count++] = (struct event_stats){ types[i]->name, counts[i] };
	qsort(events, count, sizeof(*events), by_name);
	for (size_t i = 0; i < count; i++) {
		report->event_total += events[i].count;
		if (report->event_count &&
		    by_name(&events[report->event_count - 1], &events[i]) == 0)
			events[report->event_count - 1].count += events[i].count;
		else
			events[report->event_count++] = events[i];
	}
	qsort(events, report->event_count, sizeof(*events), by_count);
}

/* Orders pairs for the report. A program's own pairs say more than the system calls inside them. */
static int by_total(const void *left, const void *right)
{
	const struct pair_stats *a = *(void *const *)left, *b = *(void *const *)right;
	int order = !a->count - !b->count;
	order = order ? order : (a->type->kind == PAIR_SYSCALL) - (b->type->kind == PAIR_SYSCALL);
	order = order ? order : descending(a->total, b->total);
	return order ? order : strcmp(a->type->name, b->type->name);
}

static void sort_pairs(struct report *report)
{
	if (report->pairs)
		qsort(report->pairs, report->all_pair_count, sizeof(void *), by_total);
	for (size_t i = 0; report->pairs && i < report->all_pair_count; i++)
		report->pair_count += report->pairs[i]->count > 0;
}

/*
 * Adds the `top` heaviest stacks at and below `node`. `path` holds the nodes that lead to `node`.
 */
static void find_hot_stacks(struct hot_stacks *hot, size_t top, const struct profile_node *node,
			    struct text *path)
{
	hot->left_out += node->self && hot->count == top;
	if (node->self && (hot->count < top || node->self > hot->items[top - 1].weight)) {
		if (hot->count < top)
			*array_push(hot->items, hot->count) = (struct hot_stack){ 0 };
		size_t at = hot->count - 1;
		free(hot->items[at].frames);
		for (; at && hot->items[at - 1].weight < node->self; at--)
			hot->items[at] = hot->items[at - 1];
		hot->items[at] = (struct hot_stack){ memcpy(xcalloc(1, path->length),
							    text_string(path), path->length),
						     path->length / sizeof(void *), node->self };
	}
	profile_for_each_child (child, node) {
		text_add(path, &child, sizeof(void *));
		find_hot_stacks(hot, top, child, path);
		path->length -= sizeof(void *);
	}
}

static struct error *begin_heap(struct heap *heap, const struct reader *reader, bool keeps_mangling)
{
	heap_init(heap, reader, keeps_mangling);
	if (heap->has_allocations)
		return NULL;
	heap_finish(heap);
	return error_new(
		"--outstanding needs the allocator's events; record with --preload malloc --stack");
}

struct error *report_gather(struct report *report, const struct report_options *options,
			    struct query *query)
{
	const struct reader *reader = query->reader;
	*report = (struct report){
		options,
		.printer = { reader,
			     .stacks = { reader, .keeps_mangling = options->keeps_mangling } },
		.rates.step = 1000,
		.last_loss = INT64_MIN,
	};
	struct error *err = trace_state_init(&report->state, reader, &options->custom_pairs,
					     options->keeps_mangling);
	if (err || (options->finds_outstanding &&
		    (err = begin_heap(&report->heap, reader, options->keeps_mangling))))
		return err;
	size_t type_count;
	reader_types(reader, &type_count);
	scoped_free uint64_t *counts = xcalloc(type_count, sizeof(*counts));
	struct gatherer gatherer = { report, counts, .step_events = report->rates.events,
				     .step_end = INT64_MIN };
	for (int i = 0; i < PROFILES; i++)
		profile_builder_begin(&gatherer.builders[i], &gatherer.profiles[i], reader,
				      options->keeps_mangling);
	read_through(&gatherer, query);
	report_find_earlier_unfinished(report, query);
	count_pauses(report, reader_pauses(reader));
	for (int i = 0; i < PROFILES; i++)
		profile_builder_end(&gatherer.builders[i]);

	report->is_sampled = gatherer.profiles[OF_SAMPLES].stacks;
	report->profile = gatherer.profiles[report->is_sampled ? OF_SAMPLES : OF_OTHERS];
	profile_destroy(&gatherer.profiles[report->is_sampled ? OF_OTHERS : OF_SAMPLES]);
	scoped_text struct text path = { 0 };
	find_hot_stacks(&report->stacks, options->top, &report->profile.root, &path);
	if (options->finds_outstanding)
		heap_finish(&report->heap);
	find_hot_stacks(&report->outstanding, options->top, &report->heap.profile.root, &path);
	list_events(report, counts, reader);
	sort_pairs(report);
	report_list_threads(report, query->options);
	report_choose_slowest(report);
	report_explain(report);
	report_add_notes(report);
	return NULL;
}

#include "analysis/state/trace_state.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/event_copy.h"
#include "analysis/state/covered_time.h"
#include "analysis/state/unfinished_pairs.h"
#include "event/loss.h"

/* Reads the traces through, and notes each contested start that its own process goes on to end. */
static void look_ahead(struct trace_state *state)
{
	struct reader *reader = reader_again(state->infos.reader);
	struct attribution *attribution = attribution_create(reader);
	scoped(trace_state_destroy) struct trace_state ahead;
	struct error *err = trace_state_init(&ahead, reader, state->chosen, true);
	ahead.pairs.self_ended = &state->self_ended;
	for (const struct event *event; !err && (event = reader_next(reader));)
		trace_state_take(&ahead,
				 attribution ? attribution_apply(attribution, event) : event, true);
	error_destroy(err);
	attribution_destroy(attribution);
	reader_destroy(reader);
}

static bool ends_by_itself(void *argument, const struct open_pair *entered)
{
	struct trace_state *state = argument;
	if (!state->has_looked_ahead)
		look_ahead(state);
	state->has_looked_ahead = true;
	return map_get(&state->self_ended, open_pair_identity(entered));
}

static bool passes_filter(void *argument, const struct open_pair *start, const struct event *end)
{
	struct trace_state *state = argument;
	uint64_t duration = end->wall_time > start->time ? (uint64_t)end->wall_time - start->time :
							   0;
	return pair_filter_passes(&state->filter, start->entry, end, duration);
}

static bool shares_scheduler(const struct trace_state *state, const struct tasks *tasks)
{
	for (const struct tasks *other = state->recordings;
	     other < state->recordings + state->recording_count; other++)
		if (other != tasks && other->has_switches &&
		    other->recording->boot == tasks->recording->boot)
			return true;
	return false;
}

struct error *trace_state_init(struct trace_state *state, const struct reader *reader,
			       const struct chosen_pairs *chosen, bool keeps_mangling)
{
	*state = (struct trace_state){ .chosen = chosen,
				       .opens_at = INT64_MAX,
				       .whole_from = INT64_MIN };
	struct error *err = type_infos_init(&state->infos, reader, chosen, keeps_mangling);
	struct recordings *recordings = &state->infos.recordings;
	recordings_measure(recordings);
	state->recording_count = recordings->count;
	state->recordings = xcalloc(recordings->count, sizeof(struct tasks));
	for (size_t i = 0; i < recordings->count; i++)
		tasks_init(&state->recordings[i], &state->infos, &recordings->items[i]);
	for (size_t i = 0; i < recordings->count; i++)
		if (shares_scheduler(state, &state->recordings[i]))
			state->recordings[i].covered_times = &state->covered_times;
	pairs_init(&state->pairs, &state->infos);
	return err;
}

void trace_state_follow_query(struct trace_state *state, struct query *query)
{
	state->query = query;
	if (query->options->begin.kind && query->begin > query->first)
		state->opens_at = query->begin;
	if (pair_filter_is_needed(query->options))
		state->filter = (struct pair_filter){ query->options, .reader = query->reader };
	state->filters_chosen = state->filter.options && state->chosen->count;
	state->pairs.ends_by_itself = ends_by_itself;
	state->pairs.passes_filter = state->filters_chosen ? passes_filter : NULL;
	state->pairs.state = state;
}

void trace_state_destroy(struct trace_state *state)
{
	pairs_destroy(&state->pairs);
	for (size_t i = 0; i < state->recording_count; i++)
		tasks_destroy(&state->recordings[i]);
	free(state->recordings);
	map_destroy(&state->covered_times, covered_time_free);
	map_destroy(&state->self_ended, NULL);
	pair_filter_destroy(&state->filter);
	if (state->rereading.reader)
		reader_destroy(state->rereading.reader);
	type_infos_destroy(&state->infos);
}

struct tasks *trace_state_tasks(const struct trace_state *state, const struct event *event)
{
	return event->type ? state->infos.of_type[event->type_index].tasks :
			     &state->recordings[recordings_find(&state->infos.recordings, event)];
}

struct thread *trace_state_twin(const struct trace_state *state, const struct thread *thread)
{
	size_t index = thread->tasks->recording->index;
	return index < state->recording_count ? tasks_twin(&state->recordings[index], thread) :
						NULL;
}

/* States are known up to a pause, and after it only by later events. */
static void pass_phase(struct tasks *tasks, int64_t time)
{
	if (!tasks->period.is_paused)
		tasks_settle(tasks, MIN(tasks->period.until, time));
	tasks->period = pauses_period_at(&tasks->recording->gaps, time);
	tasks_forget(tasks, tasks->period.since);
}

static void take_loss(struct trace_state *state, struct tasks *tasks, const struct event *loss)
{
	size_t recording = tasks->recording->index;
	if (loss->loss_cause == LOSS_WRITE_FAILED) {
		pairs_lose_everywhere(&state->pairs, recording, loss_end(loss));
		if (tasks->has_begun && !tasks->period.is_paused)
			tasks_settle(tasks, MIN(tasks->period.until, loss->wall_time));
		tasks_forget(tasks, loss_end(loss));
	} else if (loss_leaves_gap(loss)) {
		pairs_lose(&state->pairs, recording, loss, loss_end(loss));
	} else if (loss->loss_cause != LOSS_UNREADABLE) {
		pairs_lose_probes(&state->pairs, recording, loss_end(loss));
	}
}

static void begin_recording(struct trace_state *state, struct tasks *tasks,
			    const struct event *event)
{
	tasks->has_begun = true;
	tasks->clock_offset = (int64_t)((uint64_t)event->wall_time - event->time);
	tasks->first = MIN(MAX(state->opens_at, tasks->recording->begin), event->wall_time);
	tasks->period = pauses_period_at(&tasks->recording->gaps, tasks->first);
	tasks->start = tasks->first;
	if (!state->has_begun) {
		state->has_begun = true;
		state->first = MIN(state->opens_at, event->wall_time);
		state->clock_offset = tasks->clock_offset;
	}
}

void trace_state_take_break(struct trace_state *state, const struct event *event)
{
	struct tasks *tasks = trace_state_tasks(state, event);
	if (!event->type) {
		take_loss(state, tasks, event);
		return;
	}
	if (!tasks->has_begun)
		begin_recording(state, tasks, event);
	if (event->wall_time >= tasks->period.until)
		pass_phase(tasks, event->wall_time);
	if (event->gap == GAP_EDGE &&
	    map_get(&state->infos.recordings.sequels, (uintptr_t)event->schema))
		return;
	if (event->gap == GAP_EDGE)
		state->whole_from = event->wall_time;
	if (event->gap)
		pairs_lose(&state->pairs, tasks->recording->index, event, event->wall_time);
	if (event->gap && event->is_kernel)
		tasks_forget(tasks, event->wall_time);
}

bool trace_state_filter_pair(struct trace_state *state, const struct event *event, bool is_wanted)
{
	struct open_pair *begun = state->begun;
	if (begun && begun->type->kind == PAIR_CHOSEN)
		begun->entry = event_keep(&begun->entry_storage, event);
	const struct instance *ended = state->ended;
	if (!ended || ended->type->kind != PAIR_CHOSEN)
		return is_wanted;
	bool passes =
		pair_filter_passes(&state->filter, ended->entered->entry, event, ended->duration);
	state->thread->events += passes - is_wanted;
	state->query->has_passed |= passes;
	return passes;
}

void trace_state_skip(struct trace_state *state, int64_t time)
{
	for (size_t i = 0; i < state->recording_count; i++)
		tasks_forget(&state->recordings[i], time);
}

static void end_recording(struct trace_state *state, struct tasks *tasks)
{
	const struct recording_info *recording = tasks->recording;
	const struct query *query = state->query;
	// Events after the window show that a recording went on, though it may not tell its end.
	int64_t end =
		MAX(tasks->last, query && query->has_more ? recording->latest : recording->end);
	if (query && query->has_more && state->recording_count == 1)
		end = INT64_MAX;
	state->is_cut_short |= query && query->end < end;
	tasks->end = query ? MIN(end, query->end) : end;
	if (tasks->period.is_paused || tasks->period.until < tasks->end)
		pass_phase(tasks, tasks->end);
	tasks_finish(tasks);
}

static bool is_entry_of(const struct event *event, const struct open_pair *entered)
{
	return event->type && event->wall_time == entered->time &&
	       event->type_index == entered->type_index && event_place(event) == entered->place;
}

/* Openings must be asked for in order. Returns NULL if the trace has changed meanwhile. */
static const struct event *reread_entry(struct trace_state *state, struct rereading *again,
					struct open_pair *entered)
{
	if (!again->reader)
		again->reader = reader_again(state->infos.reader);
	if (!again->event || again->event->wall_time < entered->time) {
		reader_skip(again->reader, entered->time);
		again->event = reader_next(again->reader);
	}
	while (again->event && again->event->wall_time <= entered->time &&
	       !is_entry_of(again->event, entered))
		again->event = reader_next(again->reader);
	if (!again->event || !is_entry_of(again->event, entered))
		return NULL;
	struct event entry = *again->event;
	entry.pid = entered->thread->pid;
	entry.tid = entered->thread->tid;
	const struct event *kept = event_keep(&entered->entry_storage, &entry);
	again->event = reader_next(again->reader);
	return kept;
}

static void judge_oldest(struct trace_state *state, struct rereading *again)
{
	struct open_pair *entered = state->pairs.oldest;
	struct instance instance;
	enum open_fate fate = open_pair_fate(&state->pairs, entered, &instance);
	bool is_chosen = entered->type->kind == PAIR_CHOSEN;
	bool is_doubted = fate == FATE_MAYBE_UNFINISHED && state->on_maybe_unfinished;
	if ((fate == FATE_UNFINISHED || is_doubted) && (is_chosen || !entered->is_wanted) &&
	    state->filter.options && rules_have_filters(&state->filter.options->rules)) {
		if (!is_chosen)
			entered->entry = reread_entry(state, again, entered);
		if (entered->entry &&
		    pair_filter_passes(&state->filter, entered->entry, NULL, instance.duration))
			entered->is_wanted = state->query->has_passed = true;
		else if (entered->is_wanted)
			fate = FATE_ENDED;
	}
	if (is_doubted && fate != FATE_ENDED && entered->is_wanted)
		state->on_maybe_unfinished(state->pairs.argument, &instance);
	pairs_abandon_oldest(&state->pairs, fate == FATE_UNFINISHED || fate == FATE_THREAD_IS_GONE,
			     fate == FATE_UNFINISHED ? &instance : NULL);
}

void trace_state_finish(struct trace_state *state)
{
	state->last = state->first;
	for (struct tasks *tasks = state->recordings;
	     tasks < state->recordings + state->recording_count; tasks++) {
		if (!tasks->has_begun)
			continue;
		end_recording(state, tasks);
		state->last = MAX(state->last, tasks->end);
	}
	pairs_index_all(&state->pairs);
	while (state->pairs.oldest)
		judge_oldest(state, &state->rereading);
	state->query = NULL;
}

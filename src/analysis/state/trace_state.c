#include "analysis/state/trace_state.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/event_copy.h"
#include "analysis/state/covered_time.h"
#include "analysis/state/unfinished_pairs.h"
#include "event/loss.h"

/*
 * Reads the traces an extra time, to find the starts of custom pairs that an end passes over, and
 * that later get an end in their own thread or process.
 */
static void look_ahead(struct trace_state *state)
{
	struct reader *reader = reader_reopen(state->infos.reader);
	struct attribution *attribution = attribution_create(reader);
	scoped(trace_state_destroy) struct trace_state ahead;
	struct error *err = trace_state_init(&ahead, reader, state->custom_pairs, true);
	ahead.pairs.starts_with_own_end = &state->starts_with_own_end;
	for (const struct event *event; !err && (event = reader_next(reader));)
		trace_state_take(&ahead,
				 attribution ? attribution_apply(attribution, event) : event, true);
	error_destroy(err);
	attribution_destroy(attribution);
	reader_destroy(reader);
}

static bool gets_own_end(void *argument, const struct open_pair *open)
{
	struct trace_state *state = argument;
	if (!state->has_looked_ahead)
		look_ahead(state);
	state->has_looked_ahead = true;
	return map_get(&state->starts_with_own_end, open_pair_identity(open));
}

static bool passes_filter(void *argument, const struct open_pair *start, const struct event *end)
{
	struct trace_state *state = argument;
	uint64_t duration = end->wall_time > start->time ? (uint64_t)end->wall_time - start->time :
							   0;
	return pair_filter_passes(&state->filter, start->entry, end, duration);
}

/* Returns whether another recording of the same boot has context switches, and so may overlap. */
static bool shares_scheduler(const struct trace_state *state,
			     const struct recording_state *recording)
{
	for (const struct recording_state *other = state->recordings;
	     other < state->recordings + state->recording_count; other++)
		if (other != recording && other->has_switches &&
		    other->info->boot == recording->info->boot)
			return true;
	return false;
}

struct error *trace_state_init(struct trace_state *state, const struct reader *reader,
			       const struct custom_pairs *custom_pairs, bool keeps_mangling)
{
	*state = (struct trace_state){ .custom_pairs = custom_pairs,
				       .window_begin = INT64_MAX,
				       .whole_from = INT64_MIN };
	struct error *err = type_infos_init(&state->infos, reader, custom_pairs, keeps_mangling);
	struct recordings *recordings = &state->infos.recordings;
	recordings_measure(recordings);
	state->recording_count = recordings->count;
	state->recordings = xcalloc(recordings->count, sizeof(struct recording_state));
	for (size_t i = 0; i < recordings->count; i++)
		recording_state_init(&state->recordings[i], &state->infos, &recordings->items[i]);
	for (size_t i = 0; i < recordings->count; i++)
		if (shares_scheduler(state, &state->recordings[i]))
			state->recordings[i].covered_times = &state->covered_times;
	pairs_init(&state->pairs, &state->infos);
	return err;
}

void trace_state_follow_query(struct trace_state *state, struct query *query)
{
	state->query = query;
	if (query->options->begin.kind && query->begin > query->first_event_time)
		state->window_begin = query->begin;
	if (pair_filter_is_needed(query->options))
		state->filter = (struct pair_filter){ query->options, .reader = query->reader };
	state->filters_custom_pairs = state->filter.options && state->custom_pairs->count;
	state->pairs.gets_own_end = gets_own_end;
	state->pairs.passes_filter = state->filters_custom_pairs ? passes_filter : NULL;
	state->pairs.state = state;
}

void trace_state_destroy(struct trace_state *state)
{
	pairs_destroy(&state->pairs);
	for (size_t i = 0; i < state->recording_count; i++)
		recording_state_destroy(&state->recordings[i]);
	free(state->recordings);
	map_destroy(&state->covered_times, covered_time_free);
	map_destroy(&state->starts_with_own_end, NULL);
	pair_filter_destroy(&state->filter);
	if (state->rereading.reader)
		reader_destroy(state->rereading.reader);
	type_infos_destroy(&state->infos);
}

struct recording_state *trace_state_recording(const struct trace_state *state,
					      const struct event *event)
{
	return event->type ? state->infos.of_type[event->type_index].recording :
			     &state->recordings[recordings_find(&state->infos.recordings, event)];
}

struct thread *trace_state_counterpart(const struct trace_state *state, const struct thread *thread)
{
	size_t index = thread->recording->info->index;
	return index < state->recording_count ?
		       thread_counterpart(&state->recordings[index], thread) :
		       NULL;
}

/*
 * Moves on to the pause, or the time between pauses, that contains `time`. Tasks' states are known
 * up to a pause, and after it only once events show them.
 */
static void enter_period(struct recording_state *recording, int64_t time)
{
	if (!recording->period.is_paused)
		scheduler_account_until(recording, MIN(recording->period.until, time));
	recording->period = pauses_period_at(&recording->info->gaps, time);
	scheduler_forget(recording, recording->period.since);
}

static void take_loss(struct trace_state *state, struct recording_state *recording,
		      const struct event *loss)
{
	size_t index = recording->info->index;
	if (loss->loss_cause == LOSS_WRITE_FAILED) {
		pairs_note_loss_everywhere(&state->pairs, index, loss_end(loss));
		if (recording->has_begun && !recording->period.is_paused)
			scheduler_account_until(recording,
						MIN(recording->period.until, loss->wall_time));
		scheduler_forget(recording, loss_end(loss));
	} else if (loss_leaves_gap(loss)) {
		pairs_note_loss(&state->pairs, index, loss, loss_end(loss));
	} else if (loss->loss_cause != LOSS_UNREADABLE) {
		pairs_note_probe_loss(&state->pairs, index, loss_end(loss));
	}
}

static void begin_recording(struct trace_state *state, struct recording_state *recording,
			    const struct event *event)
{
	recording->has_begun = true;
	recording->clock_offset = (int64_t)((uint64_t)event->wall_time - event->time);
	recording->first = MIN(MAX(state->window_begin, recording->info->begin), event->wall_time);
	recording->period = pauses_period_at(&recording->info->gaps, recording->first);
	recording->start = recording->first;
	if (!state->has_begun) {
		state->has_begun = true;
		state->first = MIN(state->window_begin, event->wall_time);
		state->clock_offset = recording->clock_offset;
	}
}

void trace_state_take_gap(struct trace_state *state, const struct event *event)
{
	struct recording_state *recording = trace_state_recording(state, event);
	if (!event->type) {
		take_loss(state, recording, event);
		return;
	}
	if (!recording->has_begun)
		begin_recording(state, recording, event);
	if (event->wall_time >= recording->period.until)
		enter_period(recording, event->wall_time);
	if (event->gap == GAP_EDGE &&
	    map_get(&state->infos.recordings.recovered_traces, (uintptr_t)event->schema))
		return;
	if (event->gap == GAP_EDGE)
		state->whole_from = event->wall_time;
	if (event->gap)
		pairs_note_loss(&state->pairs, recording->info->index, event, event->wall_time);
	if (event->gap && event->is_kernel)
		scheduler_forget(recording, event->wall_time);
}

bool trace_state_filter_pair(struct trace_state *state, const struct event *event, bool is_wanted)
{
	struct open_pair *begun = state->begun;
	if (begun && begun->type->kind == PAIR_CUSTOM)
		begun->entry = event_copy(&begun->entry_storage, event);
	const struct pair_instance *ended = state->ended;
	if (!ended || ended->type->kind != PAIR_CUSTOM)
		return is_wanted;
	bool passes =
		pair_filter_passes(&state->filter, ended->open_pair->entry, event, ended->duration);
	state->thread->events += passes - is_wanted;
	state->query->has_passed |= passes;
	return passes;
}

void trace_state_skip(struct trace_state *state, int64_t time)
{
	for (size_t i = 0; i < state->recording_count; i++)
		scheduler_forget(&state->recordings[i], time);
}

static void end_recording(struct trace_state *state, struct recording_state *recording)
{
	const struct recording_info *recording_info = recording->info;
	const struct query *query = state->query;
	// Events after the window show that a recording went on, even if it does not state its end.
	int64_t end = MAX(recording->last, query && query->has_later_events ?
						   recording_info->latest :
						   recording_info->end);
	if (query && query->has_later_events && state->recording_count == 1)
		end = INT64_MAX;
	state->is_cut_short |= query && query->end < end;
	recording->end = query ? MIN(end, query->end) : end;
	if (recording->period.is_paused || recording->period.until < recording->end)
		enter_period(recording, recording->end);
	scheduler_account_until(recording, recording->end);
	threads_finish(recording);
}

static bool is_entry_of(const struct event *event, const struct open_pair *open)
{
	return event->type && event->wall_time == open->time &&
	       event->type_index == open->type_index &&
	       event_stream_slot(event) == open->stream_slot;
}

/*
 * Reads the entry event of an open pair again, and returns a copy that the pair keeps. Returns NULL
 * if the trace has changed meanwhile. Pairs must be passed in order of their starts.
 */
static const struct event *reread_entry(struct trace_state *state, struct rereading *again,
					struct open_pair *open)
{
	if (!again->reader)
		again->reader = reader_reopen(state->infos.reader);
	if (!again->event || again->event->wall_time < open->time) {
		reader_skip(again->reader, open->time);
		again->event = reader_next(again->reader);
	}
	while (again->event && again->event->wall_time <= open->time &&
	       !is_entry_of(again->event, open))
		again->event = reader_next(again->reader);
	if (!again->event || !is_entry_of(again->event, open))
		return NULL;
	struct event entry = *again->event;
	entry.pid = open->thread->pid;
	entry.tid = open->thread->tid;
	const struct event *kept = event_copy(&open->entry_storage, &entry);
	again->event = reader_next(again->reader);
	return kept;
}

/* Classifies the oldest pair that is still open at the end, filters it, and abandons it. */
static void classify_oldest(struct trace_state *state, struct rereading *again)
{
	struct open_pair *open = state->pairs.oldest;
	struct pair_instance instance;
	enum open_pair_status status = open_pair_classify(&state->pairs, open, &instance);
	bool is_custom = open->type->kind == PAIR_CUSTOM;
	bool is_reported_as_maybe = status == OPEN_PAIR_MAYBE_UNFINISHED &&
				    state->on_maybe_unfinished;
	if ((status == OPEN_PAIR_UNFINISHED || is_reported_as_maybe) &&
	    (is_custom || !open->is_wanted) && state->filter.options &&
	    rules_have_filters(&state->filter.options->rules)) {
		if (!is_custom)
			open->entry = reread_entry(state, again, open);
		if (open->entry &&
		    pair_filter_passes(&state->filter, open->entry, NULL, instance.duration))
			open->is_wanted = state->query->has_passed = true;
		else if (open->is_wanted)
			status = OPEN_PAIR_ENDED;
	}
	if (is_reported_as_maybe && status != OPEN_PAIR_ENDED && open->is_wanted)
		state->on_maybe_unfinished(state->pairs.argument, &instance);
	pairs_abandon_oldest(&state->pairs,
			     status == OPEN_PAIR_UNFINISHED || status == OPEN_PAIR_THREAD_GONE,
			     status == OPEN_PAIR_UNFINISHED ? &instance : NULL);
}

void trace_state_finish(struct trace_state *state)
{
	state->last = state->first;
	for (struct recording_state *recording = state->recordings;
	     recording < state->recordings + state->recording_count; recording++) {
		if (!recording->has_begun)
			continue;
		end_recording(state, recording);
		state->last = MAX(state->last, recording->end);
	}
	pairs_index_all(&state->pairs);
	while (state->pairs.oldest)
		classify_oldest(state, &state->rereading);
	state->query = NULL;
}

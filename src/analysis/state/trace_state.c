#include "analysis/state/trace_state.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/event_copy.h"
#include "analysis/state/covered_time.h"
#include "analysis/state/unfinished_pairs.h"
#include "event/loss.h"

/* Reads the traces through, and notes each contested start that its own process goes on to end. */
static void look_ahead(struct story *story)
{
	struct reader *reader = reader_again(story->meanings.reader);
	struct attribution *attribution = attribution_create(reader);
	scoped(story_destroy) struct story ahead;
	struct error *err = story_init(&ahead, reader, story->chosen, true);
	ahead.pairs.self_ended = &story->self_ended;
	for (const struct event *event; !err && (event = reader_next(reader));)
		story_take(&ahead, attribution ? attribution_apply(attribution, event) : event,
			   true);
	error_destroy(err);
	attribution_destroy(attribution);
	reader_destroy(reader);
}

static bool ends_by_itself(void *argument, const struct opening *opening)
{
	struct story *story = argument;
	if (!story->has_looked_ahead)
		look_ahead(story);
	story->has_looked_ahead = true;
	return map_get(&story->self_ended, opening_identity(opening));
}

static bool passes_filter(void *argument, const struct opening *start, const struct event *end)
{
	struct story *story = argument;
	uint64_t duration = end->wall_time > start->time ? (uint64_t)end->wall_time - start->time :
							   0;
	return pair_filter_passes(&story->filter, start->entry, end, duration);
}

static bool shares_scheduler(const struct story *story, const struct tasks *tasks)
{
	for (const struct tasks *other = story->recordings;
	     other < story->recordings + story->recording_count; other++)
		if (other != tasks && other->has_switches &&
		    other->recording->boot == tasks->recording->boot)
			return true;
	return false;
}

struct error *story_init(struct story *story, const struct reader *reader,
			 const struct chosen_pairs *chosen, bool keeps_mangling)
{
	*story = (struct story){ .chosen = chosen, .opens_at = INT64_MAX, .whole_from = INT64_MIN };
	struct error *err = meanings_init(&story->meanings, reader, chosen, keeps_mangling);
	struct recordings *recordings = &story->meanings.recordings;
	recordings_measure(recordings);
	story->recording_count = recordings->count;
	story->recordings = xcalloc(recordings->count, sizeof(struct tasks));
	for (size_t i = 0; i < recordings->count; i++)
		tasks_init(&story->recordings[i], &story->meanings, &recordings->items[i]);
	for (size_t i = 0; i < recordings->count; i++)
		if (shares_scheduler(story, &story->recordings[i]))
			story->recordings[i].covered_times = &story->covered_times;
	pairs_init(&story->pairs, &story->meanings);
	return err;
}

void story_follow_query(struct story *story, struct query *query)
{
	story->query = query;
	if (query->options->begin.kind && query->begin > query->first)
		story->opens_at = query->begin;
	if (pair_filter_is_needed(query->options))
		story->filter = (struct pair_filter){ query->options, .reader = query->reader };
	story->filters_chosen = story->filter.options && story->chosen->count;
	story->pairs.ends_by_itself = ends_by_itself;
	story->pairs.passes_filter = story->filters_chosen ? passes_filter : NULL;
	story->pairs.story = story;
}

void story_destroy(struct story *story)
{
	pairs_destroy(&story->pairs);
	for (size_t i = 0; i < story->recording_count; i++)
		tasks_destroy(&story->recordings[i]);
	free(story->recordings);
	map_destroy(&story->covered_times, covered_time_free);
	map_destroy(&story->self_ended, NULL);
	pair_filter_destroy(&story->filter);
	if (story->rereading.reader)
		reader_destroy(story->rereading.reader);
	meanings_destroy(&story->meanings);
}

bool loss_leaves_gap(const struct event *loss)
{
	// These are upper bounds, or take both halves of a pair.
	return loss->loss_cause != LOSS_SKIPPED && loss->loss_cause != LOSS_UNREADABLE &&
	       loss->loss_cause != LOSS_NO_STATE && loss->loss_cause != LOSS_MISSED_RETURN;
}

struct tasks *story_tasks(const struct story *story, const struct event *event)
{
	return event->type ?
		       story->meanings.of_type[event->type_index].tasks :
		       &story->recordings[recordings_find(&story->meanings.recordings, event)];
}

struct thread *story_twin(const struct story *story, const struct thread *thread)
{
	size_t index = thread->tasks->recording->index;
	return index < story->recording_count ? tasks_twin(&story->recordings[index], thread) :
						NULL;
}

/* States are known up to a pause, and after it only by later events. */
static void pass_phase(struct tasks *tasks, int64_t time)
{
	if (!tasks->phase.is_paused)
		tasks_settle(tasks, MIN(tasks->phase.until, time));
	tasks->phase = pauses_phase(&tasks->recording->gaps, time);
	tasks_forget(tasks, tasks->phase.since);
}

static void take_loss(struct story *story, struct tasks *tasks, const struct event *loss)
{
	size_t recording = tasks->recording->index;
	if (loss->loss_cause == LOSS_WRITE_FAILED) {
		pairs_lose_everywhere(&story->pairs, recording, loss_end(loss));
		if (tasks->has_begun && !tasks->phase.is_paused)
			tasks_settle(tasks, MIN(tasks->phase.until, loss->wall_time));
		tasks_forget(tasks, loss_end(loss));
	} else if (loss_leaves_gap(loss)) {
		pairs_lose(&story->pairs, recording, loss, loss_end(loss));
	} else if (loss->loss_cause != LOSS_UNREADABLE) {
		pairs_lose_probes(&story->pairs, recording, loss_end(loss));
	}
}

static void begin_recording(struct story *story, struct tasks *tasks, const struct event *event)
{
	tasks->has_begun = true;
	tasks->clock_offset = (int64_t)((uint64_t)event->wall_time - event->time);
	tasks->first = MIN(MAX(story->opens_at, tasks->recording->begin), event->wall_time);
	tasks->phase = pauses_phase(&tasks->recording->gaps, tasks->first);
	tasks->start = tasks->first;
	if (!story->has_begun) {
		story->has_begun = true;
		story->first = MIN(story->opens_at, event->wall_time);
		story->clock_offset = tasks->clock_offset;
	}
}

void story_take_break(struct story *story, const struct event *event)
{
	struct tasks *tasks = story_tasks(story, event);
	if (!event->type) {
		take_loss(story, tasks, event);
		return;
	}
	if (!tasks->has_begun)
		begin_recording(story, tasks, event);
	if (event->wall_time >= tasks->phase.until)
		pass_phase(tasks, event->wall_time);
	if (event->gap == GAP_EDGE &&
	    map_get(&story->meanings.recordings.sequels, (uintptr_t)event->schema))
		return;
	if (event->gap == GAP_EDGE)
		story->whole_from = event->wall_time;
	if (event->gap)
		pairs_lose(&story->pairs, tasks->recording->index, event, event->wall_time);
	if (event->gap && event->is_kernel)
		tasks_forget(tasks, event->wall_time);
}

bool story_filter_pair(struct story *story, const struct event *event, bool is_wanted)
{
	struct opening *begun = story->begun;
	if (begun && begun->type->kind == PAIR_CHOSEN)
		begun->entry = event_keep(&begun->entry_storage, event);
	const struct instance *ended = story->ended;
	if (!ended || ended->type->kind != PAIR_CHOSEN)
		return is_wanted;
	bool passes =
		pair_filter_passes(&story->filter, ended->opening->entry, event, ended->duration);
	story->thread->events += passes - is_wanted;
	story->query->has_passed |= passes;
	return passes;
}

void story_skip(struct story *story, int64_t time)
{
	for (size_t i = 0; i < story->recording_count; i++)
		tasks_forget(&story->recordings[i], time);
}

static void end_recording(struct story *story, struct tasks *tasks)
{
	const struct recording_info *recording = tasks->recording;
	const struct query *query = story->query;
	// Events after the window show that a recording went on, though it may not tell its end.
	int64_t end =
		MAX(tasks->last, query && query->has_more ? recording->latest : recording->end);
	if (query && query->has_more && story->recording_count == 1)
		end = INT64_MAX;
	story->is_cut_short |= query && query->end < end;
	tasks->end = query ? MIN(end, query->end) : end;
	if (tasks->phase.is_paused || tasks->phase.until < tasks->end)
		pass_phase(tasks, tasks->end);
	tasks_finish(tasks);
}

static bool is_entry_of(const struct event *event, const struct opening *opening)
{
	return event->type && event->wall_time == opening->time &&
	       event->type_index == opening->type_index && event_place(event) == opening->place;
}

/* Openings must be asked for in order. Returns NULL if the trace has changed meanwhile. */
static const struct event *reread_entry(struct story *story, struct rereading *again,
					struct opening *opening)
{
	if (!again->reader)
		again->reader = reader_again(story->meanings.reader);
	if (!again->event || again->event->wall_time < opening->time) {
		reader_skip(again->reader, opening->time);
		again->event = reader_next(again->reader);
	}
	while (again->event && again->event->wall_time <= opening->time &&
	       !is_entry_of(again->event, opening))
		again->event = reader_next(again->reader);
	if (!again->event || !is_entry_of(again->event, opening))
		return NULL;
	struct event entry = *again->event;
	entry.pid = opening->thread->pid;
	entry.tid = opening->thread->tid;
	const struct event *kept = event_keep(&opening->entry_storage, &entry);
	again->event = reader_next(again->reader);
	return kept;
}

static void judge_oldest(struct story *story, struct rereading *again)
{
	struct opening *opening = story->pairs.oldest;
	struct instance instance;
	enum open_fate fate = opening_fate(&story->pairs, opening, &instance);
	bool is_chosen = opening->type->kind == PAIR_CHOSEN;
	bool is_doubted = fate == FATE_MAYBE_UNFINISHED && story->on_maybe_unfinished;
	if ((fate == FATE_UNFINISHED || is_doubted) && (is_chosen || !opening->is_wanted) &&
	    story->filter.options && rules_have_filters(&story->filter.options->rules)) {
		if (!is_chosen)
			opening->entry = reread_entry(story, again, opening);
		if (opening->entry &&
		    pair_filter_passes(&story->filter, opening->entry, NULL, instance.duration))
			opening->is_wanted = story->query->has_passed = true;
		else if (opening->is_wanted)
			fate = FATE_ENDED;
	}
	if (is_doubted && fate != FATE_ENDED && opening->is_wanted)
		story->on_maybe_unfinished(story->pairs.argument, &instance);
	pairs_abandon_oldest(&story->pairs, fate == FATE_UNFINISHED || fate == FATE_THREAD_IS_GONE,
			     fate == FATE_UNFINISHED ? &instance : NULL);
}

void story_finish(struct story *story)
{
	story->last = story->first;
	for (struct tasks *tasks = story->recordings;
	     tasks < story->recordings + story->recording_count; tasks++) {
		if (!tasks->has_begun)
			continue;
		end_recording(story, tasks);
		story->last = MAX(story->last, tasks->end);
	}
	pairs_index_all(&story->pairs);
	while (story->pairs.oldest)
		judge_oldest(story, &story->rereading);
	story->query = NULL;
}

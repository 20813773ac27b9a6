#include "analysis/format/perfetto/export.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/perfetto/sched_export.h"
#include "event/loss.h"

/* Beyond this many bytes of saved entries, the oldest open pairs are written as instants. */
enum { SAVED_ENTRIES_SIZE_MAX = 32 << 20 };

struct perfetto {
	struct reader *first_pass_reader;
	struct trace_state first_pass; /* the state after a first reading of the whole trace */
	struct trace_state state;
	struct packets packets;
	struct stack_reader stacks;
	const struct query_options *options;
	struct text annotations;
	/*
	 * Saves an entry until its slice is written: a pointer to its name, and then its
	 * annotations.
	 */
	size_t saved_entries_size; /* the bytes that save_entry() holds for open pairs */
	struct tracks tracks;
	struct sched_export sched;
	bool has_loss_track;
	bool has_unfinished;
};

static const struct field count_field = { .type = TYPE_U64 };
static const struct field flag_field = { .type = { SHAPE_NUMBER, STYLE_BOOL, 1, false } };

static uint64_t perfetto_time(const struct perfetto *perfetto, int64_t wall_time)
{
	return tracks_time(&perfetto->tracks, wall_time);
}

static void add_annotations(struct perfetto *perfetto, struct text *annotations,
			    const struct event *event, size_t first, bool with_contexts)
{
	for (size_t i = first; i < event->type->field_count; i++)
		packets_annotation(&perfetto->packets, annotations, event->type->fields[i].name,
				   &event->type->fields[i], &event->values[i]);
	for (size_t i = 0; with_contexts && i < event->context->field_count; i++) {
		const struct field *field = &event->context->fields[i];
		if (!context_is_thread_id(field) && !context_stack_kind(field))
			packets_annotation(&perfetto->packets, annotations, field->name, field,
					   &event->context_values[i]);
	}
	if (with_contexts && event_has_stack(event)) {
		scoped_text struct text stack = { 0 };
		stacks_describe(&stack, &perfetto->stacks, event, " < ");
		packets_text_annotation(&perfetto->packets, annotations, "stack",
					text_string(&stack));
	}
}

static void put_instant(struct perfetto *perfetto, const struct event *event)
{
	struct text *annotations = &perfetto->annotations;
	annotations->length = 0;
	add_annotations(perfetto, annotations, event, 0, true);
	packets_slice(&perfetto->packets, SLICE_INSTANT,
		      tracks_find_thread(&perfetto->tracks, perfetto->state.thread)->track,
		      perfetto_time(perfetto, event->wall_time), event->type->name,
		      annotations->data, annotations->length);
}

/* Writes an open pair's saved entry, as the beginning of a slice or as an instant. */
static void put_open_pair(struct perfetto *perfetto, const struct open_pair *open,
			  enum slice_part part, uint64_t track)
{
	const char *name;
	memcpy(&name, open->user_data.data, sizeof(name));
	perfetto->saved_entries_size -= open->user_data.length;
	packets_slice(&perfetto->packets, part, track, perfetto_time(perfetto, open->time),
		      part == SLICE_BEGIN ? open->type->name : name,
		      open->user_data.data + sizeof(name), open->user_data.length - sizeof(name));
}

static void save_entry(struct perfetto *perfetto, struct text *user_data, const struct event *event)
{
	text_add(user_data, &event->type->name, sizeof(char *));
	add_annotations(perfetto, user_data, event, 0, true);
}

/*
 * Begins the slice of an unfinished pair, or of a pair whose entry the query did not select by
 * itself.
 */
static void put_beginning(struct perfetto *perfetto, const struct pair_instance *instance,
			  uint64_t track)
{
	const struct open_pair *open = instance->open_pair;
	struct text *annotations = &perfetto->annotations;
	annotations->length = 0;
	if (open->user_data.length)
		text_add(annotations, open->user_data.data, open->user_data.length);
	else
		save_entry(perfetto, annotations, open->entry);
	perfetto->saved_entries_size -= open->user_data.length;
	if (instance->is_unfinished) {
		packets_annotation(&perfetto->packets, annotations, "unfinished", &flag_field,
				   &(struct field_value){ .number = true });
		packets_annotation(&perfetto->packets, annotations, "duration_so_far", &count_field,
				   &(struct field_value){ .number = instance->duration });
	}
	packets_slice(&perfetto->packets, SLICE_BEGIN, track, perfetto_time(perfetto, open->time),
		      open->type->name, annotations->data + sizeof(char *),
		      annotations->length - sizeof(char *));
}

/*
 * Writes a start that has no end: as a slice if it lasted to the end, and otherwise as an instant.
 */
static void put_abandoned(void *argument, const struct open_pair *open, bool is_at_end,
			  const struct pair_instance *unfinished)
{
	struct perfetto *perfetto = argument;
	if (!open->is_wanted)
		return;
	if (!is_at_end) {
		put_open_pair(perfetto, open, SLICE_INSTANT,
			      tracks_find_thread(&perfetto->tracks, open->thread)->track);
		return;
	}
	uint64_t track = tracks_take_overflow(&perfetto->tracks, open->thread, open->type,
					      open->time, INT64_MAX);
	if (unfinished)
		put_beginning(perfetto, unfinished, track);
	else
		put_open_pair(perfetto, open, SLICE_BEGIN, track);
	perfetto->has_unfinished |= unfinished != NULL;
	// Perfetto draws a slice that has no end up to the end of all that it shows.
	int64_t end = recording_state_last_recorded(open->thread->recording);
	if (end < perfetto->first_pass.last)
		packets_slice(&perfetto->packets, SLICE_END, track,
			      perfetto_time(perfetto, MAX(end, open->time)), NULL, NULL, 0);
}

static void put_slice(struct perfetto *perfetto, const struct pair_instance *instance,
		      const struct event *exit)
{
	const struct open_pair *open =
		instance->open_pair && instance->open_pair->is_wanted ? instance->open_pair : NULL;
	uint64_t track = instance->is_nested && !instance->shares_begin ?
				 tracks_find_thread(&perfetto->tracks, instance->thread)->track :
				 tracks_take_overflow(&perfetto->tracks, instance->thread,
						      instance->type, instance->begin,
						      instance->end);
	if (open)
		put_open_pair(perfetto, open, SLICE_BEGIN, track);
	else if (instance->open_pair && instance->open_pair->entry)
		put_beginning(perfetto, instance, track);
	else
		packets_slice(&perfetto->packets, SLICE_BEGIN, track,
			      perfetto_time(perfetto, instance->begin), instance->type->name, NULL,
			      0);
	// The exit repeats the entry's first fields, which the slice already has.
	enum pair_kind kind = instance->type->kind;
	size_t shared = kind == PAIR_SPAN				   ? 1 :
			kind == PAIR_FUNCTION || kind == PAIR_INSTRUMENTED ? CALL_CALLER_FIELD + 1 :
									     0;
	struct text *annotations = &perfetto->annotations;
	annotations->length = 0;
	add_annotations(perfetto, annotations, exit, open ? shared : 0, !open);
	packets_slice(&perfetto->packets, SLICE_END, track, perfetto_time(perfetto, instance->end),
		      NULL, annotations->data, annotations->length);
}

static void put_loss(struct perfetto *perfetto, const struct event *event)
{
	if (!perfetto->has_loss_track)
		packets_track(&perfetto->packets, LOSS_TRACK, 0, "Lost events");
	perfetto->has_loss_track = true;
	struct text *annotations = &perfetto->annotations;
	annotations->length = 0;
	packets_annotation(&perfetto->packets, annotations, "count", &count_field,
			   &(struct field_value){ .number = event->lost });
	packets_text_annotation(&perfetto->packets, annotations, "cause",
				loss_cause(event->loss_cause)->name);
	packets_annotation(&perfetto->packets, annotations, "within_ns", &count_field,
			   &(struct field_value){ .number = event->loss_duration });
	packets_slice(&perfetto->packets, SLICE_INSTANT, LOSS_TRACK,
		      perfetto_time(perfetto, event->wall_time), LOSS_EVENT, annotations->data,
		      annotations->length);
}

static void put_pauses(struct perfetto *perfetto)
{
	const struct trace_state *first_pass = &perfetto->first_pass;
	uint64_t track = 0;
	for (struct pause pause = { .end = first_pass->first };
	     pauses_find_overlap(reader_pauses(perfetto->first_pass_reader), pause.end,
				 first_pass->last, &pause);) {
		if (!track)
			packets_track(&perfetto->packets, track = tracks_new(&perfetto->tracks), 0,
				      "Pauses");
		packets_slice(&perfetto->packets, SLICE_BEGIN, track,
			      perfetto_time(perfetto, pause.begin), "weft:paused", NULL, 0);
		packets_slice(&perfetto->packets, SLICE_END, track,
			      perfetto_time(perfetto, pause.end), NULL, NULL, 0);
	}
}

/* Marks the end of the recording, which also makes Perfetto's timeline reach that far. */
static void put_end(struct perfetto *perfetto)
{
	uint64_t track = tracks_new(&perfetto->tracks);
	packets_track(&perfetto->packets, track, 0, "End of the recording");
	packets_slice(&perfetto->packets, SLICE_INSTANT, track,
		      perfetto_time(perfetto, perfetto->first_pass.last), "weft:end", NULL, 0);
}

static bool is_switch_or_wake(const struct type_info *info)
{
	return info->kind >= EVENT_KIND_SWITCH && info->kind <= EVENT_KIND_WAKEUP_NEW;
}

/* Writes an event in Perfetto's own form for it. Returns false if there is no such form. */
static bool put_native(struct perfetto *perfetto, const struct event *event)
{
	const struct type_info *info = perfetto->state.info;
	if (sched_export_cpu(&perfetto->sched, event) < 0)
		return false;
	if (is_switch_or_wake(info)) {
		sched_export_put(&perfetto->sched, event);
	} else if (info->kind == EVENT_KIND_SAMPLE && event_has_stack(event) && event->tid > 0) {
		const struct thread_track *shown =
			tracks_find_thread(&perfetto->tracks, perfetto->state.thread);
		packets_sample(&perfetto->packets, &perfetto->stacks, event,
			       perfetto_time(perfetto, event->wall_time), shown->pid, shown->tid);
	} else {
		return false;
	}
	return true;
}

/*
 * Returns whether -p needs an event that the query rejected. The switch to a wanted thread, and its
 * wake-up, are written by other processes.
 */
static bool concerns_wanted_process(const struct perfetto *perfetto, const struct event *event)
{
	const struct query_options *options = perfetto->options;
	return options->pids.count && is_switch_or_wake(perfetto->state.info) &&
	       !rules_have_filters(&options->rules) &&
	       sched_export_concerns_wanted_process(&perfetto->sched, event) &&
	       rules_select_type(&options->rules, event->type);
}

void perfetto_take(struct perfetto *perfetto, const struct event *event, bool is_wanted)
{
	struct trace_state *state = &perfetto->state;
	if (event->wall_time > perfetto->sched.next_change)
		sched_export_advance(&perfetto->sched, event->wall_time);
	bool is_pair_wanted = trace_state_take(state, event, is_wanted);
	if (!event->type) {
		put_loss(perfetto, event);
		return;
	}
	if (state->ended && is_pair_wanted)
		put_slice(perfetto, state->ended, event);
	else if (state->ended && state->ended->open_pair)
		put_abandoned(perfetto, state->ended->open_pair, false, NULL);
	if (!is_wanted) {
		if (concerns_wanted_process(perfetto, event))
			put_native(perfetto, event);
		return;
	}
	if (state->begun) {
		save_entry(perfetto, &state->begun->user_data, event);
		perfetto->saved_entries_size += state->begun->user_data.length;
	}
	if (!(state->info->kind && put_native(perfetto, event)) && !state->ended && !state->begun)
		put_instant(perfetto, event);
	while (perfetto->saved_entries_size > SAVED_ENTRIES_SIZE_MAX)
		pairs_abandon_oldest(&state->pairs, false, NULL);
}

/*
 * Returns the kernel release to declare. The export's task states are those of Linux 4.14 and
 * later, even if an older kernel was traced.
 */
static const char *find_release(const struct trace_state *first_pass)
{
	for (size_t i = 0; i < first_pass->recording_count; i++) {
		const char *release = first_pass->recordings[i].info->kernel_release;
		if (isdigit((unsigned char)*release) && !release_has_old_states(release))
			return release;
	}
	return "4.14";
}

void perfetto_begin(struct perfetto *perfetto, struct text *out)
{
	const struct trace_state *first_pass = &perfetto->first_pass;
	perfetto->packets.out = out;
	packets_begin(&perfetto->packets, perfetto_time(perfetto, first_pass->first),
		      first_pass->first, find_release(first_pass));
	sched_export_init(&perfetto->sched, &perfetto->tracks, &perfetto->state, perfetto->options);
	// The traced threads go first, so that they keep their ids.
	for (size_t i = 0; i < first_pass->recording_count; i++)
		map_for_each (struct thread, thread, &first_pass->recordings[i].threads)
			if (thread->tid > 0 && thread->is_traced && thread->events)
				tracks_add_thread(&perfetto->tracks, thread);
	for (size_t i = 0; i < first_pass->recording_count; i++)
		map_for_each (struct thread, thread, &first_pass->recordings[i].threads)
			if (thread->pid > 0 && thread_has_states(thread))
				tracks_add_thread(&perfetto->tracks, thread);
}

void perfetto_end(struct perfetto *perfetto)
{
	sched_export_advance(&perfetto->sched, INT64_MAX);
	trace_state_finish(&perfetto->state);
	put_pauses(perfetto);
	if (perfetto->has_unfinished)
		put_end(perfetto);
}

struct error *perfetto_create(struct query *query, const struct custom_pairs *custom_pairs,
			      bool keeps_mangling, struct perfetto **ret)
{
	struct perfetto *perfetto = *ret = xcalloc(1, sizeof(*perfetto));
	perfetto->tracks =
		(struct tracks){ &perfetto->packets, .first_pass = &perfetto->first_pass };
	perfetto->options = query->options;
	perfetto->stacks = (struct stack_reader){ query->reader, .keeps_mangling = keeps_mangling };
	perfetto->first_pass_reader = reader_reopen(query->reader);
	struct error *err =
		trace_state_init(&perfetto->state, query->reader, custom_pairs, keeps_mangling);
	if (err || (err = trace_state_init(&perfetto->first_pass, perfetto->first_pass_reader,
					   custom_pairs, keeps_mangling)))
		return err;
	trace_state_follow_query(&perfetto->state, query);
	perfetto->state.pairs.on_abandoned = put_abandoned;
	perfetto->state.pairs.argument = perfetto;

	scoped(query_destroy) struct query again;
	query_init(&again, query->options, perfetto->first_pass_reader);
	trace_state_follow_query(&perfetto->first_pass, &again);
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(&again, &is_wanted));)
		trace_state_take(&perfetto->first_pass, event, is_wanted);
	trace_state_finish(&perfetto->first_pass);
	return NULL;
}

void perfetto_destroy(struct perfetto *perfetto)
{
	trace_state_destroy(&perfetto->state);
	trace_state_destroy(&perfetto->first_pass);
	reader_destroy(perfetto->first_pass_reader);
	packets_destroy(&perfetto->packets);
	stack_reader_destroy(&perfetto->stacks);
	text_destroy(&perfetto->annotations);
	tracks_destroy(&perfetto->tracks);
	sched_export_destroy(&perfetto->sched);
	free(perfetto);
}

#include "analysis/perfetto.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/calls.h"
#include "analysis/perfetto_packets.h"
#include "analysis/story.h"
#include "event/loss.h"

/* Above any id of Linux's. */
enum { SPARE_IDS = 1 << 22 };
enum { ASLEEP = 1, CPUS_MAX = 8192, NOTES_SIZE_MAX = 32 << 20 };
enum { LOSS_TRACK = 1, NOBODYS_TRACK, FIRST_FREE_TRACK };

/* Where a thread is in the export. */
struct place {
	int64_t pid;
	int64_t tid;
	uint64_t track;
	uint64_t process_track;
};

/* A track for pairs that do not nest in their thread's. */
struct lane {
	uint64_t track;
	int64_t free_from;
	struct lane *next;
};

/* They are in the order in which they became free. */
struct lanes {
	struct lane *first, *last;
};

/* What an exported switch left on a CPU. */
struct occupant {
	struct scheduled task;
	int64_t cpu;
	uint64_t since;
	bool is_followed;
};

struct perfetto {
	struct reader *census_reader;
	struct story census; /* of the whole trace */
	struct story story;
	struct packets packets;
	struct stack_reader stacks;
	const struct query_options *options;
	struct text details;
	size_t notes_size;    /* of the pairs that are open */
	struct map ids;	      /* Perfetto has no namespaces, so ids that clash get others */
	struct map taken;     /* of those */
	struct map processes; /* their tracks */
	struct map lanes;
	struct map occupants;
	uint64_t last_track;
	bool has_loss_track;
	bool has_nobodys_track;
};

static const struct scheduled idle = { 0, 20, "swapper" };
static const struct field text_field = { .type = TYPE_STRING }, count_field = { .type = TYPE_U64 };

static uint64_t time_of(const struct perfetto *perfetto, int64_t wall_time)
{
	return (uint64_t)wall_time - perfetto->census.clock_offset;
}

static int64_t shown_id(struct perfetto *perfetto, uint32_t pid_ns, int64_t id)
{
	uint64_t key = (uint64_t)pid_ns << 32 | (uint32_t)id;
	uintptr_t shown = id > 0 ? (uintptr_t)map_get(&perfetto->ids, key) : 0;
	if (shown || id <= 0)
		return (int64_t)shown;
	shown = id >= SPARE_IDS || map_get(&perfetto->taken, id) ? SPARE_IDS + perfetto->ids.count :
								   (uintptr_t)id;
	map_put(&perfetto->taken, shown, perfetto);
	map_put(&perfetto->ids, key, (void *)shown);
	return (int64_t)shown;
}

static uint64_t process_track(struct perfetto *perfetto, const struct thread *known, int64_t pid)
{
	uintptr_t track = (uintptr_t)map_get(&perfetto->processes, pid);
	if (track || !pid)
		return track;
	map_put(&perfetto->processes, pid, (void *)(track = ++perfetto->last_track));
	packets_process(&perfetto->packets, track, pid,
			thread_process_name(&perfetto->census.tasks, known));
	return track;
}

/* Of a thread of the census, or else of the story. It is described the first time. */
static const struct place *place_of_known(struct perfetto *perfetto, struct thread *known)
{
	if (known->own)
		return known->own;
	struct place *place = known->own = xcalloc(1, sizeof(*place));
	place->tid = shown_id(perfetto, known->pid_ns, known->tid);
	place->pid = known->pid > 0 ? shown_id(perfetto, known->pid_ns, known->pid) : place->tid;
	place->process_track = process_track(perfetto, known, place->pid);
	place->track = place->tid ? ++perfetto->last_track :
		       place->pid ? place->process_track :
				    NOBODYS_TRACK;
	if (place->tid)
		packets_thread(&perfetto->packets, place->track, place->pid, place->tid,
			       thread_own_name(&perfetto->census.tasks, known));
	else if (!place->pid && !perfetto->has_nobodys_track)
		packets_track(&perfetto->packets, NOBODYS_TRACK, 0, "Events of no known thread");
	perfetto->has_nobodys_track |= place->track == NOBODYS_TRACK;
	return place;
}

static const struct place *place_of(struct perfetto *perfetto, struct thread *thread)
{
	struct thread *known = tasks_twin(&perfetto->census.tasks, thread);
	return place_of_known(perfetto, known ? known : thread);
}

static uint64_t find_lane(struct perfetto *perfetto, struct thread *thread,
			  const struct pair_type *type, int64_t begin, int64_t end)
{
	uint64_t parent = place_of(perfetto, thread)->process_track,
		 key = parent << 32 | type->index;
	struct lanes *lanes = map_get(&perfetto->lanes, key);
	if (!lanes)
		map_put(&perfetto->lanes, key, lanes = xcalloc(1, sizeof(*lanes)));
	struct lane *lane = lanes->first;
	if (lane && lane->free_from <= begin) {
		lanes->first = lane->next;
	} else {
		lane = xcalloc(1, sizeof(*lane));
		lane->track = ++perfetto->last_track;
		packets_track(&perfetto->packets, lane->track, parent, type->name);
	}
	*lane = (struct lane){ lane->track, .free_from = end };
	*(lanes->first ? &lanes->last->next : &lanes->first) = lane;
	lanes->last = lane;
	return lane->track;
}

static void lanes_destroy(void *lanes)
{
	for (struct lane *lane = ((struct lanes *)lanes)->first, *next; lane; lane = next) {
		next = lane->next;
		free(lane);
	}
	free(lanes);
}

static void add_text(struct perfetto *perfetto, struct text *details, const char *name,
		     const char *text)
{
	packets_detail(&perfetto->packets, details, name, &text_field,
		       &(struct value){ .count = strlen(text), .data = text });
}

static void add_details(struct perfetto *perfetto, struct text *details, const struct event *event,
			size_t first, bool with_contexts)
{
	for (size_t i = first; i < event->type->field_count; i++)
		packets_detail(&perfetto->packets, details, event->type->fields[i].name,
			       &event->type->fields[i], &event->values[i]);
	for (size_t i = 0; with_contexts && i < event->context->field_count; i++) {
		const struct field *field = &event->context->fields[i];
		if (!context_is_thread_id(field) && !context_stack_half(field))
			packets_detail(&perfetto->packets, details, field->name, field,
				       &event->context_values[i]);
	}
	if (with_contexts && event_has_stack(event)) {
		scoped_text struct text stack = { 0 };
		stacks_describe(&stack, &perfetto->stacks, event, " < ");
		add_text(perfetto, details, "stack", text_string(&stack));
	}
}

static void put_instant(struct perfetto *perfetto, const struct event *event)
{
	struct text *details = &perfetto->details;
	details->length = 0;
	add_details(perfetto, details, event, 0, true);
	packets_slice(&perfetto->packets, SLICE_INSTANT,
		      place_of(perfetto, perfetto->story.thread)->track,
		      time_of(perfetto, event->wall_time), event->type->name, details->data,
		      details->length);
}

/* An entry's note has its event's name, and then its details. */
static void put_opening(struct perfetto *perfetto, const struct opening *opening,
			enum slice_part part, uint64_t track)
{
	const char *name;
	memcpy(&name, opening->note.data, sizeof(name));
	perfetto->notes_size -= opening->note.length;
	packets_slice(&perfetto->packets, part, track, time_of(perfetto, opening->time),
		      part == SLICE_BEGIN ? opening->type->name : name,
		      opening->note.data + sizeof(name), opening->note.length - sizeof(name));
}

static void put_unended(void *argument, const struct opening *opening, bool is_at_end)
{
	struct perfetto *perfetto = argument;
	if (opening->is_wanted)
		put_opening(perfetto, opening, is_at_end ? SLICE_BEGIN : SLICE_INSTANT,
			    is_at_end ? find_lane(perfetto, opening->thread, opening->type,
						  opening->time, INT64_MAX) :
					place_of(perfetto, opening->thread)->track);
}

static void put_slice(struct perfetto *perfetto, const struct instance *instance,
		      const struct event *exit)
{
	const struct opening *opening =
		instance->opening && instance->opening->is_wanted ? instance->opening : NULL;
	uint64_t track = instance->is_nested && !instance->shares_begin ?
				 place_of(perfetto, instance->thread)->track :
				 find_lane(perfetto, instance->thread, instance->type,
					   instance->begin, instance->end);
	if (opening)
		put_opening(perfetto, opening, SLICE_BEGIN, track);
	else
		packets_slice(&perfetto->packets, SLICE_BEGIN, track,
			      time_of(perfetto, instance->begin), instance->type->name, NULL, 0);
	// Both halves begin with the same fields.
	enum pair_kind kind = instance->type->kind;
	size_t shared = kind == PAIR_SPAN				   ? 1 :
			kind == PAIR_FUNCTION || kind == PAIR_INSTRUMENTED ? CALL_CALLER_FIELD + 1 :
									     0;
	struct text *details = &perfetto->details;
	details->length = 0;
	add_details(perfetto, details, exit, opening ? shared : 0, !opening);
	packets_slice(&perfetto->packets, SLICE_END, track, time_of(perfetto, instance->end), NULL,
		      details->data, details->length);
}

static void put_loss(struct perfetto *perfetto, const struct event *event)
{
	if (!perfetto->has_loss_track)
		packets_track(&perfetto->packets, LOSS_TRACK, 0, "Lost events");
	perfetto->has_loss_track = true;
	struct text *details = &perfetto->details;
	details->length = 0;
	packets_detail(&perfetto->packets, details, "count", &count_field,
		       &(struct value){ .number = event->lost });
	add_text(perfetto, details, "cause", loss_cause(event->loss_cause)->name);
	packets_detail(&perfetto->packets, details, "within_ns", &count_field,
		       &(struct value){ .number = event->loss_duration });
	packets_slice(&perfetto->packets, SLICE_INSTANT, LOSS_TRACK,
		      time_of(perfetto, event->wall_time), LOSS_EVENT, details->data,
		      details->length);
}

static const struct thread *known_thread(const struct perfetto *perfetto, int64_t tid)
{
	const struct task *task = map_get(&perfetto->census.tasks.tasks, tid);
	return task ? task->thread : NULL;
}

/* Of the task whose slots begin at this one. */
static struct scheduled read_scheduled(struct perfetto *perfetto, const struct event *event,
				       enum slot first)
{
	const struct meaning *meaning = perfetto->story.meaning;
	int64_t tid = slot_number(meaning, event, first, 0);
	const struct thread *known = known_thread(perfetto, tid);
	struct scheduled task = {
		known ? shown_id(perfetto, known->pid_ns, known->tid) : shown_id(perfetto, 0, tid),
		.prio = slot_number(meaning, event, first + SLOT_PRIO, idle.prio)
	};
	struct value comm = slot_text(meaning, event, first + SLOT_COMM);
	memcpy(task.comm, comm.data, comm.count < THREAD_NAME_SIZE ? comm.count : THREAD_NAME_SIZE);
	return task;
}

static void vacate(struct perfetto *perfetto, const struct occupant *occupant)
{
	if (occupant->task.tid)
		packets_switch(&perfetto->packets, occupant->cpu, occupant->since, &occupant->task,
			       ASLEEP, &idle);
}

/* At either end of a pause, since a switch may have been under way as it began. */
static void vacate_all(struct perfetto *perfetto, struct phase past)
{
	map_for_each (struct occupant, occupant, &perfetto->occupants) {
		// The switch by which it left may not have been wanted.
		const struct cpu_state *cpu = map_get(&perfetto->story.tasks.cpus, occupant->cpu);
		if (occupant->is_followed && !past.is_paused && cpu &&
		    time_of(perfetto, cpu->since) == occupant->since)
			occupant->since = MAX(occupant->since, time_of(perfetto, past.until));
		vacate(perfetto, occupant);
		occupant->task = idle;
	}
}

static void put_pauses(struct perfetto *perfetto)
{
	const struct story *census = &perfetto->census;
	uint64_t track = 0;
	for (struct pause pause = { .end = census->first }; pauses_within(
		     reader_pauses(perfetto->census_reader), pause.end, census->last, &pause);) {
		if (!track)
			packets_track(&perfetto->packets, track = ++perfetto->last_track, 0,
				      "Pauses");
		packets_slice(&perfetto->packets, SLICE_BEGIN, track,
			      time_of(perfetto, pause.begin), "weft:paused", NULL, 0);
		packets_slice(&perfetto->packets, SLICE_END, track, time_of(perfetto, pause.end),
			      NULL, NULL, 0);
	}
}

static void put_switch(struct perfetto *perfetto, const struct event *event)
{
	const struct meaning *meaning = perfetto->story.meaning;
	struct scheduled leaving = read_scheduled(perfetto, event, SLOT_TID);
	uint64_t time = time_of(perfetto, event->wall_time);
	struct occupant *occupant = map_get(&perfetto->occupants, event->cpu);
	if (!occupant) {
		map_put(&perfetto->occupants, event->cpu, occupant = xcalloc(1, sizeof(*occupant)));
	} else if (occupant->task.tid != leaving.tid) {
		// Switches are missing. What the CPU did meanwhile is left blank.
		vacate(perfetto, occupant);
		if (leaving.tid)
			packets_switch(&perfetto->packets, event->cpu, time, &idle, 0, &leaving);
	}
	const struct thread *coming =
		known_thread(perfetto, slot_number(meaning, event, SLOT_NEXT_TID, 0));
	*occupant =
		(struct occupant){ read_scheduled(perfetto, event, SLOT_NEXT_TID), event->cpu, time,
				   coming && thread_is_followed(&perfetto->census.tasks, coming) };
	packets_switch(&perfetto->packets, event->cpu, time, &leaving,
		       slot_number(meaning, event, SLOT_STATE, ASLEEP), &occupant->task);
}

/* False if Perfetto has no form of its own for it. */
static bool put_native(struct perfetto *perfetto, const struct event *event)
{
	const struct meaning *meaning = perfetto->story.meaning;
	uint64_t time = time_of(perfetto, event->wall_time);
	if (event->cpu < 0 || event->cpu >= CPUS_MAX)
		return false;
	if (meaning->sense == SENSE_SWITCH) {
		put_switch(perfetto, event);
	} else if (meaning->sense == SENSE_WAKING || meaning->sense == SENSE_WOKEN ||
		   meaning->sense == SENSE_WOKEN_NEW) {
		const struct thread *waker = perfetto->story.thread;
		struct scheduled woken = read_scheduled(perfetto, event, SLOT_TID);
		packets_wake(&perfetto->packets,
			     meaning->sense == SENSE_WOKEN ? WAKE_DONE : WAKE_BEGUN, event->cpu,
			     time, shown_id(perfetto, waker->pid_ns, waker->tid), &woken,
			     slot_number(meaning, event, SLOT_TARGET_CPU, 0));
	} else if (meaning->sense == SENSE_SAMPLE && event_has_stack(event) && event->tid > 0) {
		const struct place *place = place_of(perfetto, perfetto->story.thread);
		packets_sample(&perfetto->packets, &perfetto->stacks, event, time, place->pid,
			       place->tid);
	} else {
		return false;
	}
	return true;
}

/* With -p, a switch to a chosen thread and its wake-up are events of other processes. */
static bool concerns_chosen(const struct perfetto *perfetto, const struct event *event)
{
	const struct meaning *meaning = perfetto->story.meaning;
	const struct query_options *options = perfetto->options;
	if (!options->pids.count || meaning->sense < SENSE_SWITCH ||
	    meaning->sense > SENSE_WOKEN_NEW || rules_have_filters(&options->rules))
		return false;
	const struct thread *thread = known_thread(
		perfetto,
		slot_number(meaning, event,
			    meaning->sense == SENSE_SWITCH ? SLOT_NEXT_TID : SLOT_TID, 0));
	return thread && numbers_have(&options->pids, thread->pid) &&
	       rules_select_type(&options->rules, event->type);
}

void perfetto_take(struct perfetto *perfetto, const struct event *event, bool is_wanted)
{
	struct story *story = &perfetto->story;
	if (event->type && event->wall_time >= story->phase.until)
		vacate_all(perfetto, story->phase);
	story_take(story, event, is_wanted);
	if (!event->type) {
		put_loss(perfetto, event);
		return;
	}
	const struct opening *opening = story->ended ? story->ended->opening : NULL;
	if (!is_wanted) {
		if (concerns_chosen(perfetto, event))
			put_native(perfetto, event);
		if (opening)
			put_unended(perfetto, opening, false);
		return;
	}
	if (story->ended)
		put_slice(perfetto, story->ended, event);
	if (story->begun) {
		text_add(&story->begun->note, &event->type->name, sizeof(char *));
		add_details(perfetto, &story->begun->note, event, 0, true);
		perfetto->notes_size += story->begun->note.length;
	}
	if (!(story->meaning->sense && put_native(perfetto, event)) && !story->ended &&
	    !story->begun)
		put_instant(perfetto, event);
	while (perfetto->notes_size > NOTES_SIZE_MAX)
		pairs_shed(&story->pairs);
}

void perfetto_begin(struct perfetto *perfetto, struct text *out)
{
	const struct story *census = &perfetto->census;
	perfetto->packets.out = out;
	packets_begin(&perfetto->packets, time_of(perfetto, census->first), census->first);
	// The traced threads go first, so that they keep their ids.
	map_for_each (struct thread, thread, &census->tasks.threads)
		if (thread->tid > 0 && thread->is_traced && thread->events)
			place_of_known(perfetto, thread);
	map_for_each (struct thread, thread, &census->tasks.threads)
		if (thread->pid > 0 && thread_is_followed(&census->tasks, thread))
			place_of_known(perfetto, thread);
}

void perfetto_end(struct perfetto *perfetto)
{
	story_finish(&perfetto->story);
	put_pauses(perfetto);
	map_for_each (const struct occupant, occupant, &perfetto->occupants)
		if (!occupant->is_followed)
			vacate(perfetto, occupant);
}

struct error *perfetto_create(const struct query *query, const struct chosen_pairs *chosen,
			      bool keeps_mangling, struct perfetto **ret)
{
	struct perfetto *perfetto = *ret = xcalloc(1, sizeof(*perfetto));
	perfetto->last_track = FIRST_FREE_TRACK;
	perfetto->options = query->options;
	perfetto->stacks = (struct stack_reader){ query->reader, .keeps_mangling = keeps_mangling };
	perfetto->census_reader = reader_again(query->reader);
	struct error *err = story_init(&perfetto->story, query->reader, chosen, keeps_mangling);
	if (err ||
	    (err = story_init(&perfetto->census, perfetto->census_reader, chosen, keeps_mangling)))
		return err;
	perfetto->story.pairs.on_unended = put_unended;
	perfetto->story.pairs.argument = perfetto;

	scoped(query_destroy) struct query again;
	query_init(&again, query->options, perfetto->census_reader);
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(&again, &is_wanted));)
		story_take(&perfetto->census, event, is_wanted);
	story_finish(&perfetto->census);
	return NULL;
}

void perfetto_destroy(struct perfetto *perfetto)
{
	story_destroy(&perfetto->story);
	story_destroy(&perfetto->census);
	reader_destroy(perfetto->census_reader);
	packets_destroy(&perfetto->packets);
	stack_reader_destroy(&perfetto->stacks);
	text_destroy(&perfetto->details);
	map_destroy(&perfetto->ids, NULL);
	map_destroy(&perfetto->taken, NULL);
	map_destroy(&perfetto->processes, NULL);
	map_destroy(&perfetto->lanes, lanes_destroy);
	map_destroy(&perfetto->occupants, free);
	free(perfetto);
}

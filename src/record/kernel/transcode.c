#include "record/kernel/transcode.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ctf/read/feed.h"
#include "record/kernel/stacks.h"
#include "runtime/shm/ring.h"

#define UNREADABLE_TEXT "(unreadable)"

enum { THREADS_SWEPT_MIN = 1024, CONTEXTS_ROOM = 512 + 2 * STACK_ROOM, FIELD_GROWTH_MAX = 320 };

/* A type enters the trace with its first event. */
struct kernel_type {
	const struct kernel_event *event;
	uint32_t id;
	uint32_t fields_at; /* in a record */
	uint32_t runs_at;
	bool only_numbers;
};

struct known_thread {
	char name[NAME_SIZE];
	uint64_t since;
	uint64_t seen;
};

void kernel_transcoder_destroy(struct kernel_transcoder *transcoder)
{
	free(transcoder->types);
	map_destroy(&transcoder->marked_types, free);
	map_destroy(&transcoder->threads, free);
	text_destroy(&transcoder->rendered);
}

/* Each set of fields that could not be read makes a type of its own, where those are strings. */
static void add_type(struct kernel_transcoder *transcoder, struct kernel_type *type,
		     uint16_t number, uint32_t marks)
{
	const struct kernel_event *event = transcoder->hooks->events[number];
	*type = (struct kernel_type){
		event, .fields_at = environment_fields_at(&transcoder->hooks->environment),
		.only_numbers = true
	};

	struct event_type shown = event->type;
	shown.field_count = kernel_event_recorded(event);
	scoped_free struct field *fields = shown.fields =
		xcalloc(shown.field_count, sizeof(*fields));
	type->runs_at = type->fields_at;
	for (size_t i = 0, fallible = 0; i < shown.field_count; i++) {
		const struct reading *reading = &event->readings[i];
		fields[i] = event->type.fields[i];
		if (reading->may_fail && marks & reading_mark(fallible++))
			fields[i].type.shape = SHAPE_MISSING;
		type->runs_at += reading_room(reading);
		type->only_numbers &= reading->holding == HOLD_NUMBER && !reading->may_fail &&
				      !reading->is_code;
	}
	type->id = ctf_writer_add_type(output_writer(transcoder->output, KERNEL_UID),
				       transcoder->class, &shown);
}

/* These are declared even if they never occur, so that a reader knows that no thread woke. */
static bool tells_by_its_absence(const char *name)
{
	return strings_equal(name, "sched_switch") || strings_equal(name, "sched_waking");
}

static const struct kernel_type *find_type(struct kernel_transcoder *transcoder, uint16_t number,
					   uint32_t marks)
{
	if (!transcoder->types) {
		transcoder->types =
			xcalloc(transcoder->hooks->event_count, sizeof(*transcoder->types));
		for (size_t i = 1; i < transcoder->hooks->event_count; i++)
			if (tells_by_its_absence(transcoder->hooks->events[i]->type.name))
				find_type(transcoder, i, 0);
	}
	struct kernel_type *type = &transcoder->types[number];
	uint64_t key = (uint64_t)marks << 16 | number;
	if (marks && !(type = map_get(&transcoder->marked_types, key)))
		map_put(&transcoder->marked_types, key, type = xcalloc(1, sizeof(*type)));
	if (type->event)
		return type;
	add_type(transcoder, type, number, marks);
	// By this a reader knows that an entry without an exit never returned.
	if (type->event->awaits_exit)
		find_type(transcoder, number + 1, 0);
	return type;
}

static void forget_silent(struct kernel_transcoder *transcoder, uint64_t now)
{
	struct map kept = { 0 };
	for (size_t i = 0; i < transcoder->threads.capacity; i++) {
		const struct map_entry *entry = &transcoder->threads.entries[i];
		struct known_thread *known = entry->value;
		if (known && now < known->seen + NAMES_PATIENCE)
			map_put(&kept, entry->key, known);
		else
			free(known);
	}
	map_destroy(&transcoder->threads, NULL);
	transcoder->threads = kept;
	transcoder->threads_kept = kept.count;
}

/* Rings are drained one after another, so a name may be met at an earlier time than before. */
static void note_writer(struct kernel_transcoder *transcoder, struct kernel_lane *lane,
			const struct kernel_record *record)
{
	// Each part of a recording names its own threads.
	if (transcoder->part != transcoder->namer->part)
		map_destroy(&transcoder->threads, free);
	lane->part = transcoder->part = transcoder->namer->part;
	uint64_t writer = lane->writer = record->writer;
	memcpy(lane->name, record->name, NAME_SIZE);
	struct thread_name name = { record->time, writer_pid_ns(writer), writer_pid(writer),
				    writer_tid(writer), .user = 0 };
	ctf_stream_set_place(lane->stream, lane->cpu, name.pid_ns);
	// Every CPU's idle task has the id 0.
	const char *own = name.tid ? record->name : "swapper";
	memcpy(name.thread, own, strnlen(own, NAME_SIZE - 1));

	struct known_thread *known = map_get(&transcoder->threads, writer);
	if (!writer)
		return;
	// After a long silence its ids may be another thread's, whose names a reader has dropped.
	if (known && known->since <= name.time && name.time < known->seen + NAMES_PATIENCE &&
	    strcmp(known->name, name.thread) == 0) {
		known->seen = MAX(known->seen, name.time);
		return;
	}
	if (transcoder->threads.count >= 2 * transcoder->threads_kept + THREADS_SWEPT_MIN)
		forget_silent(transcoder, name.time);
	known = xcalloc(1, sizeof(*known));
	memcpy(known->name, name.thread, NAME_SIZE);
	known->since = known->seen = name.time;
	free(map_put(&transcoder->threads, writer, known));

	const struct known_thread *leader =
		map_get(&transcoder->threads, writer_make(name.pid, name.pid, name.pid_ns));
	// Its first thread may have had no event, or none since it executed another program.
	if (name.tid == writer_pid(writer) ||
	    !atlas_name_process(&transcoder->namer->atlas, writer, name.time, name.process))
		memcpy(name.process, (leader ? leader : known)->name, NAME_SIZE);
	output_add_name(transcoder->output, &name);
}

/* A number is a whole word in a record, and the next field overwrites what it has too much. */
static inline char *put_number(char *at, const char *word, size_t size)
{
	memcpy(at, word, sizeof(uint64_t));
	return at + size;
}

static char *put_string(char *at, const char *text, size_t size, bool *is_cut)
{
	size_t length = strnlen(text, size);
	at = mempcpy(at, text, MIN(length, STRING_MAX));
	*is_cut |= length > STRING_MAX;
	return stpcpy(at, length > STRING_MAX ? CUT_TEXT : "") + 1;
}

static char *put_strings(char *at, const char *strings, size_t size, bool has_more, bool *is_cut)
{
	char *count_at = at;
	uint32_t count = has_more;
	at += sizeof(count);
	for (const char *next = strings; next < strings + size; next += strlen(next) + 1, count++)
		at = put_string(at, next, SIZE_MAX / 2, is_cut);
	memcpy(count_at, &count, sizeof(count));
	return has_more ? stpcpy(at, CUT_TEXT) + 1 : at;
}

static inline char *put_contexts(const struct kernel_transcoder *transcoder, char *at,
				 const struct kernel_record *record)
{
	uint64_t set = transcoder->contexts;
	if (set & CONTEXT_BIT(CONTEXT_VPID))
		at = put_number(at, (const char *)&(uint64_t){ writer_pid(record->writer) },
				sizeof(uint32_t));
	if (set & CONTEXT_BIT(CONTEXT_VTID))
		at = put_number(at, (const char *)&(uint64_t){ writer_tid(record->writer) },
				sizeof(uint32_t));

	const char *word = (const char *)(record + 1);
	for (set &= ~CONTEXTS_DEFAULT; set;) {
		enum context context = contexts_take(&set);
		const struct reading *reading = &transcoder->hooks->environment.contexts[context];
		if (reading->holding == HOLD_NUMBER)
			at = put_number(at, word, context_table[context].type.size);
		else
			at = put_string(at, context == CONTEXT_PROCNAME ? record->name : word,
					reading->size, &(bool){ false });
		word += context == CONTEXT_PROCNAME ? 0 : reading_room(reading);
	}
	for (unsigned i = 0; i < transcoder->hooks->environment.counter_count; i++)
		at = put_number(at, word + 8 * i, sizeof(uint64_t));
	return at;
}

static char *put_field(struct kernel_transcoder *transcoder, char *at, struct field_type type,
		       const struct reading *reading, const char *held, uint64_t length,
		       bool *is_cut)
{
	size_t size = (uint32_t)length;
	*is_cut |= (length & LENGTH_IS_CUT) != 0;
	if (reading->render) {
		transcoder->rendered.length = 0;
		reading->render(&transcoder->rendered, held, size);
		held = text_string(&transcoder->rendered);
		size = transcoder->rendered.length;
	}
	if (reading->holding == HOLD_STRING && !size)
		return stpcpy(at, NULL_TEXT) + 1;
	// A string that was kept from a pair's entry already has its mark if it was truncated.
	if (reading->may_be_truncated && type.shape == SHAPE_STRING)
		*is_cut |= memmem(held, strnlen(held, size - 1) + 1, CUT_TEXT, sizeof(CUT_TEXT)) !=
			   NULL;
	if (type.shape == SHAPE_STRING)
		return put_string(at, held, size, is_cut);
	if (type.shape == SHAPE_STRINGS)
		return put_strings(at, held, size, length & LENGTH_IS_CUT, is_cut);
	uint32_t count = size / type.size;
	return mempcpy(mempcpy(at, &count, sizeof(count)), held, (size_t)count * type.size);
}

/* A place among a record's fields. */
struct walk {
	const char *word;
	const char *run;
};

static struct walk walk_begin(const struct kernel_type *type, const struct kernel_record *record)
{
	return (struct walk){ (const char *)record + type->fields_at,
			      (const char *)record + type->runs_at };
}

static void walk_on(struct walk *walk, const struct reading *reading)
{
	walk->run += reading_varies(reading) ? *(const uint32_t *)walk->word : 0;
	walk->word += reading_room(reading);
}

static char *put_fields(struct kernel_transcoder *transcoder, char *at,
			const struct kernel_type *type, const struct kernel_record *record,
			const struct kernel_record *amendment)
{
	const struct kernel_event *event = type->event;
	struct walk first = walk_begin(type, record), second = walk_begin(type, amendment);
	bool is_cut = false;
	for (size_t i = 0, fallible = 0; i < kernel_event_recorded(event); i++) {
		const struct reading *reading = &event->readings[i];
		struct field_type field = event->type.fields[i].type;
		uint32_t missed = reading->may_fail ? record->marks & reading_mark(fallible++) : 0;
		const struct walk *from = missed ? &second : &first;
		if (missed & amendment->marks)
			at = stpcpy(at, UNREADABLE_TEXT) + 1;
		else if (reading->holding == HOLD_NUMBER)
			at = put_number(at, from->word, field.size);
		else if (reading->holding == HOLD_START)
			at = put_number(at,
					(const char *)&(uint64_t){ record->time -
								   *(const uint64_t *)from->word },
					field.size);
		else if (reading->holding == HOLD_FIXED)
			at = put_field(transcoder, at, field, reading, from->word, reading->size,
				       &is_cut);
		else
			at = put_field(transcoder, at, field, reading, from->run,
				       *(const uint64_t *)from->word, &is_cut);
		if (reading->is_code) {
			struct atlas_view view = atlas_view(&transcoder->namer->atlas,
							    record->writer, TOLD_BY_KERNEL, 0,
							    record->time);
			namer_name(transcoder->namer, &view, *(const uint64_t *)from->word, i > 0);
		}
		walk_on(&first, reading);
		walk_on(&second, reading);
	}
	output_count_cut(transcoder->output, is_cut);
	output_count_unreadable(transcoder->output,
				(record->marks & amendment->marks & MARKS_OF_FIELDS) != 0);
	return at;
}

void kernel_transcode(struct kernel_transcoder *transcoder, struct kernel_lane *lane,
		      const struct kernel_record *record, const struct kernel_record *amendment)
{
	const struct kernel_type *type = find_type(
		transcoder, record->type, record->marks & amendment->marks & MARKS_OF_FIELDS);
	if (record->writer != lane->writer || lane->part != transcoder->namer->part ||
	    memcmp(record->name, lane->name, NAME_SIZE) != 0)
		note_writer(transcoder, lane, record);

	size_t count = kernel_event_recorded(type->event);
	size_t room = CONTEXTS_ROOM + MIN(8 * record->words, KERNEL_RECORD_MAX) +
		      (type->only_numbers ? 0 : 8 * amendment->words + count * FIELD_GROWTH_MAX);
	uint64_t time = record->time;
	char *at = put_contexts(
		transcoder,
		ctf_event_begin(lane->stream, type->id, &time, MIN(room, CTF_EVENT_MAX)), record);
	if (transcoder->hooks->environment.stacks)
		at = kernel_stacks_put(at, transcoder->namer, transcoder->hooks->environment.stacks,
				       type->event->stacks.halves ? record : NULL);
	if (type->only_numbers) {
		const struct field *fields = type->event->type.fields;
		for (size_t i = 0; i < count; i++)
			at = put_number(at, (const char *)record + type->fields_at + 8 * i,
					fields[i].type.size);
	} else {
		at = put_fields(transcoder, at, type, record, amendment);
	}
	ctf_event_end(lane->stream, time, at);
}

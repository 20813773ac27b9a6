#include "record/kernel/transcode.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "record/kernel/stacks.h"
#include "runtime/shm/ring.h"

enum { CONTEXTS_ROOM = 512 + 2 * STACK_ROOM, FIELD_GROWTH_MAX = 320 };

/* How to copy a field that has a fixed place in its record, and cannot be unreadable. */
struct simple_field {
	enum { SIMPLE_NUMBER, SIMPLE_DURATION, SIMPLE_STRING } kind : 16;
	uint16_t size;	 /* a number's bytes in the trace, or the most bytes of a string */
	uint32_t offset; /* the offset of the field in a record */
};

/* A type enters the trace with its first event. */
struct kernel_type {
	const struct kernel_event *event;
	uint32_t id;
	uint32_t fields_at;   /* the offset in a record of the fields' words */
	uint32_t variable_at; /* the offset of the bytes of its variable-length fields */
	uint32_t field_count;
	bool has_code_address;
	/* How to copy each field if all of them are simple, and otherwise NULL. */
	struct simple_field *simple_fields;
};

static void destroy_marked_type(void *type)
{
	free(((struct kernel_type *)type)->simple_fields);
	free(type);
}

void kernel_transcoder_destroy(struct kernel_transcoder *transcoder)
{
	for (size_t i = 0; transcoder->types && i < transcoder->hooks->event_count; i++)
		free(transcoder->types[i].simple_fields);
	free(transcoder->types);
	map_destroy(&transcoder->marked_types, destroy_marked_type);
}

void kernel_stream_destroy(struct kernel_stream *stream_state)
{
	text_destroy(&stream_state->rendered);
}

/* Returns false if the field at `offset` of a record is not simple. */
static bool plan_simple_field(struct field_type type, const struct field_fetch *field_fetch,
			      uint32_t offset, struct simple_field *ret)
{
	*ret = (struct simple_field){ SIMPLE_NUMBER, type.size, offset };
	if (field_fetch->storage == STORE_ENTRY_TIME)
		ret->kind = SIMPLE_DURATION;
	else if (field_fetch->storage == STORE_FIXED_BYTES && type.shape == SHAPE_STRING &&
		 field_fetch->size <= STRING_MAX)
		*ret = (struct simple_field){ SIMPLE_STRING, field_fetch->size, offset };
	else if (field_fetch->storage != STORE_NUMBER)
		return false;
	return !field_fetch->may_fail && !field_fetch->is_code_address && !field_fetch->render &&
	       !field_fetch->may_be_truncated;
}

/* Each set of unreadable fields makes a CTF type of its own, in which those fields are strings. */
static void add_type(struct kernel_transcoder *transcoder, struct kernel_type *type,
		     uint16_t number, uint32_t unread_bits)
{
	const struct kernel_event *event = transcoder->hooks->events[number];
	*type = (struct kernel_type){ event,
				      .fields_at =
					      kernel_record_fields_at(&transcoder->hooks->config),
				      .field_count = kernel_event_recorded_count(event) };
	type->simple_fields = xcalloc(type->field_count, sizeof(*type->simple_fields));

	struct event_type shown = event->type;
	shown.field_count = type->field_count;
	scoped_free struct field *fields = shown.fields =
		xcalloc(shown.field_count, sizeof(*fields));
	type->variable_at = type->fields_at;
	for (size_t i = 0, fallible = 0; i < shown.field_count; i++) {
		const struct field_fetch *field_fetch = &event->field_fetches[i];
		fields[i] = event->type.fields[i];
		if (field_fetch->may_fail && unread_bits & field_unread_bit(fallible++))
			fields[i].type.shape = SHAPE_MISSING;
		if (type->simple_fields &&
		    !plan_simple_field(fields[i].type, field_fetch, type->variable_at,
				       &type->simple_fields[i]))
			free(take_ptr(&type->simple_fields));
		type->variable_at += field_fetch_slot_size(field_fetch);
		type->has_code_address |= field_fetch->is_code_address;
	}
	type->id = ctf_writer_add_type(output_writer(transcoder->output, KERNEL_UID),
				       transcoder->class, &shown);
}

/*
 * These types are declared even if they never occur, so that a reader can tell that no thread
 * switched or woke.
 */
static bool is_always_declared(const char *name)
{
	return string_equal(name, "sched_switch") || string_equal(name, "sched_waking");
}

static uint64_t marked_type_key(uint16_t number, uint32_t unread_bits)
{
	return (uint64_t)unread_bits << 16 | number;
}

/* Returns NULL if the type is not yet in the trace. */
static inline const struct kernel_type *find_type(const struct kernel_transcoder *transcoder,
						  uint16_t number, uint32_t unread_bits)
{
	if (unread_bits)
		return map_get(&transcoder->marked_types, marked_type_key(number, unread_bits));
	return transcoder->types && transcoder->types[number].event ? &transcoder->types[number] :
								      NULL;
}

static const struct kernel_type *declare_type(struct kernel_transcoder *transcoder, uint16_t number,
					      uint32_t unread_bits)
{
	if (!transcoder->types) {
		transcoder->types =
			xcalloc(transcoder->hooks->event_count, sizeof(*transcoder->types));
		for (size_t i = 1; i < transcoder->hooks->event_count; i++)
			if (is_always_declared(transcoder->hooks->events[i]->type.name))
				declare_type(transcoder, i, 0);
	}
	struct kernel_type *type = &transcoder->types[number];
	uint64_t key = marked_type_key(number, unread_bits);
	if (unread_bits && !(type = map_get(&transcoder->marked_types, key)))
		map_put(&transcoder->marked_types, key, type = xcalloc(1, sizeof(*type)));
	if (type->event)
		return type;
	add_type(transcoder, type, number, unread_bits);
	// The exit's type is declared too, so that a reader knows that an entry without an exit
	// never returned.
	if (type->event->exit_always_recorded)
		declare_type(transcoder, number + 1, 0);
	return type;
}

/*
 * Is called when a record's thread or name differs from the last record's, or a part is new.
 * Returns false if a worker cannot note the thread.
 */
static bool note_writer(struct kernel_transcoder *transcoder, struct kernel_stream *stream_state,
			const struct kernel_record *record)
{
	struct thread_note note = { record->writer, .time = record->time };
	memcpy(note.name, record->name, NAME_SIZE);
	if (!stream_state->stream->is_on_worker)
		kernel_threads_use(&transcoder->state->kernel_threads, note.writer, note.name,
				   note.time);
	else if (!thread_notes_add(stream_state->notes, transcoder->state->part, &note))
		return false;
	stream_state->part = transcoder->state->part;
	stream_state->writer = record->writer;
	memcpy(stream_state->name, record->name, NAME_SIZE);
	ctf_stream_set_cpu_and_ns(stream_state->stream, stream_state->cpu,
				  writer_pid_ns(record->writer));
	return true;
}

/* Copies a whole word from the record. The next field overwrites the bytes beyond `size`. */
static inline char *put_number(char *at, const char *word, size_t size)
{
	memcpy(at, word, sizeof(uint64_t));
	return at + size;
}

static char *put_string(char *at, const char *text, size_t size, bool *is_truncated)
{
	size_t length = strnlen(text, size);
	at = mempcpy(at, text, MIN(length, STRING_MAX));
	*is_truncated |= length > STRING_MAX;
	return stpcpy(at, length > STRING_MAX ? TRUNCATED_TEXT : "") + 1;
}

static char *put_strings(char *at, const char *strings, size_t size, bool has_more,
			 bool *is_truncated)
{
	char *count_at = at;
	uint32_t count = has_more;
	at += sizeof(count);
	for (const char *next = strings; next < strings + size; next += strlen(next) + 1, count++)
		at = put_string(at, next, SIZE_MAX / 2, is_truncated);
	memcpy(count_at, &count, sizeof(count));
	return has_more ? stpcpy(at, TRUNCATED_TEXT) + 1 : at;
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
		const struct field_fetch *field_fetch =
			&transcoder->hooks->config.contexts[context];
		if (field_fetch->storage == STORE_NUMBER)
			at = put_number(at, word, context_table[context].type.size);
		else
			at = put_string(at, context == CONTEXT_PROCNAME ? record->name : word,
					field_fetch->size, &(bool){ false });
		word += context == CONTEXT_PROCNAME ? 0 : field_fetch_slot_size(field_fetch);
	}
	for (unsigned i = 0; i < transcoder->hooks->config.counter_count; i++)
		at = put_number(at, word + 8 * i, sizeof(uint64_t));
	return at;
}

static char *put_field(struct text *rendered, char *at, struct field_type type,
		       const struct field_fetch *field_fetch, const char *held, uint64_t length,
		       bool *is_truncated)
{
	size_t size = (uint32_t)length;
	*is_truncated |= (length & LENGTH_IS_TRUNCATED) != 0;
	if (field_fetch->render) {
		rendered->length = 0;
		field_fetch->render(rendered, held, size);
		held = text_string(rendered);
		size = rendered->length;
	}
	if (field_fetch->storage == STORE_STRING && !size)
		return stpcpy(at, NULL_TEXT) + 1;
	// A string that was kept from a pair's entry already has its mark if it was truncated.
	if (field_fetch->may_be_truncated && type.shape == SHAPE_STRING)
		*is_truncated |= memmem(held, strnlen(held, size - 1) + 1, TRUNCATED_TEXT,
					sizeof(TRUNCATED_TEXT)) != NULL;
	if (type.shape == SHAPE_STRING)
		return put_string(at, held, size, is_truncated);
	if (type.shape == SHAPE_STRINGS)
		return put_strings(at, held, size, length & LENGTH_IS_TRUNCATED, is_truncated);
	uint32_t count = size / type.size;
	return mempcpy(mempcpy(at, &count, sizeof(count)), held, (size_t)count * type.size);
}

/* The position of one field in a record: its word, and its bytes if its length varies. */
struct field_walk {
	const char *word;
	const char *variable;
};

static struct field_walk field_walk_begin(const struct kernel_type *type,
					  const struct kernel_record *record)
{
	return (struct field_walk){ (const char *)record + type->fields_at,
				    (const char *)record + type->variable_at };
}

static void field_walk_advance(struct field_walk *field_walk, const struct field_fetch *field_fetch)
{
	field_walk->variable +=
		field_fetch_is_variable(field_fetch) ? *(const uint32_t *)field_walk->word : 0;
	field_walk->word += field_fetch_slot_size(field_fetch);
}

static char *put_fields(struct kernel_transcoder *transcoder, struct text *rendered, char *at,
			const struct kernel_type *type, const struct kernel_record *record,
			const struct kernel_record *late_fields)
{
	const struct kernel_event *event = type->event;
	struct field_walk first = field_walk_begin(type, record),
			  second = field_walk_begin(type, late_fields);
	bool is_truncated = false;
	for (size_t i = 0, fallible = 0; i < kernel_event_recorded_count(event); i++) {
		const struct field_fetch *field_fetch = &event->field_fetches[i];
		struct field_type field = event->type.fields[i].type;
		uint32_t missed = field_fetch->may_fail ?
					  record->unread_bits & field_unread_bit(fallible++) :
					  0;
		const struct field_walk *from = missed ? &second : &first;
		if (missed & late_fields->unread_bits)
			at = stpcpy(at, UNREADABLE_TEXT) + 1;
		else if (field_fetch->storage == STORE_NUMBER)
			at = put_number(at, from->word, field.size);
		else if (field_fetch->storage == STORE_ENTRY_TIME)
			at = put_number(at,
					(const char *)&(uint64_t){ record->time -
								   *(const uint64_t *)from->word },
					field.size);
		else if (field_fetch->storage == STORE_FIXED_BYTES)
			at = put_field(rendered, at, field, field_fetch, from->word,
				       field_fetch->size, &is_truncated);
		else
			at = put_field(rendered, at, field, field_fetch, from->variable,
				       *(const uint64_t *)from->word, &is_truncated);
		if (field_fetch->is_code_address) {
			struct address_space_view view = address_space_at(
				&transcoder->state->symbolizer.spaces, record->writer,
				REPORTED_BY_KERNEL, 0, record->time);
			symbolizer_name(&transcoder->state->symbolizer, &view,
					*(const uint64_t *)from->word, i > 0);
		}
		field_walk_advance(&first, field_fetch);
		field_walk_advance(&second, field_fetch);
	}
	if (is_truncated)
		output_counters(transcoder->output)->truncated++;
	if (record->unread_bits & late_fields->unread_bits & UNREAD_FIELD_BITS)
		output_counters(transcoder->output)->unreadable++;
	return at;
}

static inline char *put_simple_fields(char *at, const struct kernel_type *type,
				      const struct kernel_record *record)
{
	const struct simple_field *end = type->simple_fields + type->field_count;
	for (const struct simple_field *next = type->simple_fields; next < end; next++) {
		struct simple_field field = *next;
		const char *word = (const char *)record + field.offset;
		if (field.kind == SIMPLE_NUMBER) {
			at = put_number(at, word, field.size);
		} else if (field.kind == SIMPLE_DURATION) {
			uint64_t duration = record->time - *(const uint64_t *)word;
			at = put_number(at, (const char *)&duration, field.size);
		} else {
			at = mempcpy(at, word, strnlen(word, field.size));
			*at++ = '\0';
		}
	}
	return at;
}

bool kernel_transcode(struct kernel_transcoder *transcoder, struct kernel_stream *stream_state,
		      const struct kernel_record *record, const struct kernel_record *late_fields)
{
	struct ctf_stream *stream = stream_state->stream;
	unsigned stacks = transcoder->hooks->config.stacks;
	uint32_t unread_bits = record->unread_bits & late_fields->unread_bits & UNREAD_FIELD_BITS;
	const struct kernel_type *type = find_type(transcoder, record->type, unread_bits);
	if (stream->is_on_worker && (!type || type->has_code_address || stacks))
		return false;
	if (!type)
		type = declare_type(transcoder, record->type, unread_bits);
	if ((record->writer != stream_state->writer ||
	     stream_state->part != transcoder->state->part ||
	     memcmp(record->name, stream_state->name, NAME_SIZE) != 0) &&
	    !note_writer(transcoder, stream_state, record))
		return false;

	// A simple string grows only by its NUL.
	size_t room = CONTEXTS_ROOM + MIN(8 * record->words, KERNEL_RECORD_MAX) +
		      (type->simple_fields ?
			       type->field_count :
			       8 * late_fields->words + type->field_count * FIELD_GROWTH_MAX);
	uint64_t time = record->time;
	char *at = put_contexts(transcoder,
				ctf_event_begin(stream, type->id, &time, MIN(room, CTF_EVENT_MAX)),
				record);
	if (stacks)
		at = kernel_stacks_put(at, transcoder->state, stacks,
				       type->event->stacks.kinds ? record : NULL);
	at = type->simple_fields ?
		     put_simple_fields(at, type, record) :
		     put_fields(transcoder, &stream_state->rendered, at, type, record, late_fields);
	ctf_event_end(stream, time, at);
	return true;
}

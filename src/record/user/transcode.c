#include "record/user/transcode.h"

#include "base/cursor.h"
#include "record/common/recording.h"
#include "runtime/event/context.h"
#include "runtime/shm/buffer.h"

enum {
	/*
	 * The fields, with a span's id, a length for each field, a locked ring's CPU, and padding.
	 */
	FIELDS_SIZE_MAX = EVENT_BYTES_MAX + 8 + 4 * DECLARED_FIELDS_MAX + 4 + 3,
	CONTEXTS_SIZE_MAX =
		NAME_SIZE + 8 * (APPLICATION_CONTEXTS + CONTEXT_COUNTERS_MAX) + STACK_ROOM,
};

_Static_assert(CONTEXTS_SIZE_MAX + FIELDS_SIZE_MAX + TRANSCODE_OVERREAD <= CTF_EVENT_MAX,
	       "any record must fit a packet of the trace");

static size_t carried_size(enum context context)
{
	return context == CONTEXT_PROCNAME ? NAME_SIZE : context_table[context].type.size;
}

void app_transcoder_set_contexts(struct app_transcoder *transcoder, const struct contexts *contexts)
{
	transcoder->contexts = contexts->set & CONTEXTS_OF_APPLICATIONS;
	transcoder->carried_size = transcoder->counters_size =
		contexts->extra[DOMAIN_APPLICATIONS].counter_count * sizeof(uint64_t);
	for (uint64_t carried = transcoder->contexts & ~CONTEXTS_DEFAULT; carried;)
		transcoder->carried_size += carried_size(contexts_take(&carried));
}

void app_transcoder_take_name(struct app_transcoder *transcoder, const struct name_entry *entry)
{
	const struct recording *recording = transcoder->types.recording;
	if (!writer_pid(entry->writer))
		return;
	app_threads_add(transcoder->threads, entry);
	if (recording->tracker)
		process_tracker_admit(recording->tracker, transcoder->uid,
				      writer_pid(entry->writer), writer_pid_ns(entry->writer));
}

static void take_name_record(struct app_transcoder *transcoder, const struct record_header *header)
{
	struct name_record record;
	memcpy(&record, header + 1, sizeof(record));
	struct name_entry entry = { .writer = header->writer,
				    .time = record.time,
				    .program = record.program };
	memcpy(entry.thread, record.thread, NAME_SIZE);
	memcpy(entry.process, record.process, NAME_SIZE);
	app_transcoder_take_name(transcoder, &entry);
}

void app_stream_note_lost(struct app_stream *stream_state, uint64_t lost, uint64_t time)
{
	uint64_t rise = counter_rise(&stream_state->lost, lost);
	stream_state->stream->trailer.lost = stream_state->lost;
	if (rise)
		ctf_stream_record_loss(stream_state->stream, LOSS_BUFFER_FULL, rise, time);
}

/*
 * Copies `size` bytes. To save a call for a short field, it reads and writes up to 16 bytes too
 * many.
 */
static inline char *copy_loosely(char *into, const char *from, size_t size)
{
	memcpy(into, from, 16);
	if (size > 32)
		memcpy(into + 16, from + 16, size - 16);
	else if (size > 16)
		memcpy(into + 16, from + 16, 16);
	return into + size;
}

static inline char *put_u32(char *at, uint32_t value)
{
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

/*
 * Writes an event's fields, and returns their end, or NULL if the record lacks some. No field is
 * larger in the trace than in the ring.
 */
static inline char *put_fields(char *at, const struct app_type *type, struct cursor *fields)
{
	for (unsigned i = 0; i < type->field_count; i++) {
		struct field_type field = type->fields[i];
		uint32_t size = field.shape == SHAPE_NUMBER ? field.size : cursor_u32(fields);
		const char *data = cursor_take(fields, size);
		if (fields->failed || (size & (field.size - 1)) ||
		    (type->lengths[i] && size != type->lengths[i] * field.size))
			return NULL;
		if (type->unwritten >> i & 1)
			continue;
		if (field.shape == SHAPE_STRING) {
			// Another thread may have ended the string while it was being copied.
			at = copy_loosely(at, data, strnlen(data, size));
			*at++ = '\0';
			continue;
		}
		if (field.shape != SHAPE_NUMBER && !type->lengths[i])
			at = put_u32(at, size >> __builtin_ctz(field.size));
		at = copy_loosely(at, data, size);
	}
	return at;
}

/* An exit's second field is the time of its entry in the ring, and its duration in the trace. */
static void put_duration(struct timebase *timebase, char *field, uint64_t time)
{
	uint64_t began;
	memcpy(&began, field, sizeof(began));
	began = timebase_convert(timebase, began);
	uint64_t duration = time > began ? time - began : 0;
	memcpy(field, &duration, sizeof(duration));
}

/* Writes the contexts that the record carries, which take no more room in the trace. */
static char *put_contexts(const struct app_transcoder *transcoder, char *at, const char *from)
{
	for (uint64_t contexts = transcoder->contexts & ~CONTEXTS_DEFAULT; contexts;) {
		enum context context = contexts_take(&contexts);
		if (context == CONTEXT_PROCNAME) {
			at = copy_loosely(at, from, strnlen(from, NAME_SIZE - 1));
			*at++ = '\0';
		} else {
			at = copy_loosely(at, from, context_table[context].type.size);
		}
		from += carried_size(context);
	}
	return mempcpy(at, from, transcoder->counters_size);
}

/*
 * Unwinds the record's stack into `ret`. Returns the stack's size in the record, or more than
 * `size` if the stack makes no sense.
 */
static __attribute__((noinline)) size_t take_stack(struct app_transcoder *transcoder,
						   const struct record_header *header,
						   const char *data, size_t size, struct stack *ret)
{
	const struct record_stack *stack = (const void *)data;
	ret->count = 0;
	size_t body_size = stack->words * sizeof(uint64_t);
	if (stack->kind == STACK_ABSENT || sizeof(*stack) + body_size > size)
		return stack->kind == STACK_ABSENT ? offsetof(struct record_stack, ip) : SIZE_MAX;
	bool by_frame_pointers = stack->kind & STACK_LINKED;
	struct captured_stack captured = {
		stack->ip,
		true,
		{ [COLUMN_SP] = stack->sp, [COLUMN_FP] = stack->fp },
		UINT64_C(1) << COLUMN_SP | UINT64_C(1) << COLUMN_FP,
		data + sizeof(*stack),
		by_frame_pointers ? 0 : body_size,
		by_frame_pointers,
		data + sizeof(*stack),
		.link_count = body_size / sizeof(struct frame_link),
	};
	struct address_space_view view =
		address_space_at(&transcoder->symbolizer->spaces, header->writer, transcoder->uid,
				 0, timebase_convert(transcoder->timebase, header->time));
	if (!symbolizer_unwind(transcoder->symbolizer, &view, &captured, ret))
		output_counters(transcoder->types.recording->output)->lost_stacks++;
	if (stack->kind & STACK_SKIPS_FIRST && ret->count > 1 &&
	    ret->addresses[1] != STACK_INCOMPLETE)
		memmove(ret->addresses, ret->addresses + 1, --ret->count * sizeof(*ret->addresses));
	return sizeof(*stack) + body_size;
}

/*
 * Names the function whose entry the event is. Nearly always, the cache shows that this has been
 * done.
 */
static inline void name_function(struct app_transcoder *transcoder,
				 const struct record_header *header, const char *fields,
				 uint64_t time)
{
	struct symbolizer *symbolizer = &transcoder->types.recording->state.symbolizer;
	struct named_function function = { .writer = header->writer,
					   .revision = symbolizer->spaces.revision };
	memcpy(&function.address, fields, sizeof(function.address));
	struct named_function *kept =
		&transcoder->functions[(function.address / 16 + function.writer) % NAMED_FUNCTIONS];
	if (memcmp(kept, &function, offsetof(struct named_function, since)) == 0 &&
	    time >= kept->since && time < kept->until)
		return;
	struct address_space_view view =
		address_space_at(&symbolizer->spaces, header->writer, transcoder->uid, 0, time);
	// No application may learn from its trace where the kernel's functions are.
	if (is_kernel_address(function.address) ||
	    !symbolizer_name(symbolizer, &view, function.address, false)) {
		function.until = UINT64_MAX;
	} else if (view.latest) {
		function.since = view.latest->since;
		function.until = view.latest->until;
	}
	*kept = function;
}

static __attribute__((noinline)) void change_writer(struct app_transcoder *transcoder,
						    struct app_stream *stream_state,
						    uint64_t writer, uint32_t cpu)
{
	struct ctf_stream *stream = stream_state->stream;
	if (cpu != stream->packet.cpu_id || writer_pid_ns(writer) != stream->trailer.pid_ns)
		ctf_stream_set_cpu_and_ns(stream, cpu, writer_pid_ns(writer));
	app_threads_use(transcoder->threads, stream_state->writer = writer);
}

static inline bool put_event(struct app_transcoder *transcoder, struct app_stream *stream_state,
			     const struct record_header *header, const char *data, size_t size)
{
	const struct app_type *type = app_types_get(&transcoder->types, record_type(header->tag));
	uint32_t cpu = stream_state->cpu;
	if (size < transcoder->carried_size)
		return false;
	const char *carried = data;
	data += transcoder->carried_size;
	size -= transcoder->carried_size;
	struct stack stack;
	if (transcoder->symbolizer) {
		size_t stack_size = take_stack(transcoder, header, data, size, &stack);
		if (stack_size > size)
			return false;
		data += stack_size;
		size -= stack_size;
	}
	if (transcoder->is_locked) {
		size -= sizeof(cpu);
		if (size <= FIELDS_SIZE_MAX)
			memcpy(&cpu, data + size, sizeof(cpu));
	}
	if (!type || size > FIELDS_SIZE_MAX || (type->only_numbers && size < type->size))
		return false;

	if (type->is_function_entry)
		name_function(transcoder, header, data,
			      timebase_convert(transcoder->timebase, header->time));
	struct ctf_stream *stream = stream_state->stream;
	if (header->writer != stream_state->writer || cpu != stream->packet.cpu_id)
		change_writer(transcoder, stream_state, header->writer, cpu);
	uint64_t time = timebase_convert(transcoder->timebase, header->time);
	char *at = ctf_event_begin(stream, type->id, &time,
				   CONTEXTS_SIZE_MAX + size + TRANSCODE_OVERREAD);
	if (transcoder->contexts & CONTEXT_BIT(CONTEXT_VPID))
		at = put_u32(at, writer_pid(header->writer));
	if (transcoder->contexts & CONTEXT_BIT(CONTEXT_VTID))
		at = put_u32(at, writer_tid(header->writer));

	if (transcoder->carried_size)
		at = put_contexts(transcoder, at, carried);
	if (transcoder->symbolizer)
		at = stack_put(at, &stack);
	struct cursor fields = cursor_over(data, size);
	char *end = type->only_numbers ? copy_loosely(at, data, type->size) :
					 put_fields(at, type, &fields);
	if (!end)
		return false;
	if (type->is_exit)
		put_duration(transcoder->timebase, at + sizeof(uint64_t), time);
	ctf_event_end(stream, time, end);
	return true;
}

void app_transcode(struct app_transcoder *transcoder, struct app_stream *stream_state,
		   uint64_t position, const char *records, size_t size)
{
	uint64_t corrupt = 0;
	// A new part may have begun since the last packet, and it needs the names again.
	stream_state->writer = 0;
	for (const char *at = records, *end = records + size; at < end;) {
		const struct record_header *header = (const void *)at;
		size_t whole = record_size(header->tag);
		stream_state->stream->trailer.position = position + (at - records);
		if (whole < sizeof(*header) || whole > (size_t)(end - at)) {
			// The next record that can be found is the first of the next packet.
			corrupt++;
			break;
		}
		if (record_type(header->tag) >= RECORD_FIRST_EVENT)
			corrupt += !put_event(transcoder, stream_state, header,
					      at + sizeof(*header), whole - sizeof(*header));
		else if (record_type(header->tag) == RECORD_PACKET)
			app_stream_note_lost(stream_state, header->writer,
					     timebase_convert(transcoder->timebase, header->time));
		else if (header->writer && whole >= sizeof(*header) + sizeof(struct name_record))
			take_name_record(transcoder, header);
		at += whole;
	}
	stream_state->stream->trailer.position = position + size;
	if (corrupt)
		ctf_stream_record_loss(stream_state->stream, LOSS_CORRUPT, corrupt, 0);
}

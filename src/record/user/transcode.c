#include "record/user/transcode.h"

#include <stdlib.h>
#include <sys/param.h>

#include "record/common/recording.h"
#include "record/user/copy_fields.h"
#include "runtime/event/context.h"
#include "runtime/shm/probe_table.h"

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

_Static_assert((int)TRANSCODE_OVERREAD <= (int)PACKET_SLACK,
	       "no honest event ends later in a packet");

/* How far ahead of the current record the ring is fetched into the cache. */
enum { PREFETCH_DISTANCE = 2048 };

/* The state of one call of app_transcode(). */
struct conversion {
	struct app_transcoder *transcoder;
	struct app_stream *stream_state;
	struct time_converter times;
};

enum verdict { WRITTEN, CORRUPT, NEEDS_MAIN_THREAD };

void app_transcoder_destroy(struct app_transcoder *transcoder)
{
	app_types_destroy(&transcoder->types);
	free(transcoder->stack_copy);
}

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

static void take_name_record(struct app_transcoder *transcoder, uint64_t writer, const char *body)
{
	struct name_record record;
	memcpy(&record, body, sizeof(record));
	struct name_entry entry = { .writer = writer,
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

/* The contexts vpid and vtid of one thread, as far as the trace has them. */
struct thread_contexts {
	uint64_t bytes;
	size_t size;
};

static always_inline struct thread_contexts thread_contexts_of(
	const struct app_transcoder *transcoder, uint64_t writer)
{
	struct thread_contexts ids = { 0 };
	if (transcoder->contexts & CONTEXT_BIT(CONTEXT_VPID))
		ids = (struct thread_contexts){ writer_pid(writer), sizeof(uint32_t) };
	if (transcoder->contexts & CONTEXT_BIT(CONTEXT_VTID))
		ids = (struct thread_contexts){ ids.bytes | (uint64_t)writer_tid(writer)
								    << 8 * ids.size,
						ids.size + sizeof(uint32_t) };
	return ids;
}

static always_inline char *put_thread_contexts(char *at, struct thread_contexts ids)
{
	memcpy(at, &ids.bytes, sizeof(ids.bytes));
	return at + ids.size;
}

/* Writes the contexts that the record carries, which take no more room in the trace. */
static char *put_contexts(const struct app_transcoder *transcoder, char *at, const char *from)
{
	for (uint64_t contexts = transcoder->contexts & ~CONTEXTS_DEFAULT; contexts;) {
		enum context context = contexts_take(&contexts);
		at = context == CONTEXT_PROCNAME ?
			     put_string(at, from, NAME_SIZE - 1) :
			     copy_loosely(at, from, context_table[context].type.size);
		from += carried_size(context);
	}
	return mempcpy(at, from, transcoder->counters_size);
}

/*
 * Unwinds the record's stack into `ret`. Returns the stack's size in the record, or more than
 * `size` if the stack makes no sense.
 */
static __attribute__((noinline)) size_t take_stack(struct app_transcoder *transcoder,
						   uint64_t writer, uint64_t time, const char *data,
						   size_t size, struct stack *ret)
{
	ret->count = 0;
	if (!transcoder->stack_copy)
		transcoder->stack_copy = xcalloc(1, PACKET_SIZE_MAX + TRANSCODE_OVERREAD);
	const struct record_stack *stack = memcpy(transcoder->stack_copy, data, sizeof(*stack));
	size_t body_size = stack->words * sizeof(uint64_t);
	if (stack->kind == STACK_ABSENT || sizeof(*stack) + body_size > size)
		return stack->kind == STACK_ABSENT ? offsetof(struct record_stack, ip) : SIZE_MAX;
	const char *body =
		memcpy(transcoder->stack_copy + sizeof(*stack), data + sizeof(*stack), body_size);
	bool by_frame_pointers = stack->kind & STACK_LINKED;
	size_t copy_size = !by_frame_pointers		      ? body_size :
			   stack->kind & STACK_AT_INSTRUCTION ? MIN(body_size, LINKED_COPY_SIZE) :
								0;
	struct captured_stack captured = {
		stack->ip,
		!(stack->kind & STACK_AT_INSTRUCTION),
		{ [COLUMN_SP] = stack->sp, [COLUMN_FP] = stack->fp },
		UINT64_C(1) << COLUMN_SP | UINT64_C(1) << COLUMN_FP,
		body,
		copy_size,
		by_frame_pointers,
		body + copy_size,
		.link_count = (body_size - copy_size) / sizeof(struct frame_link),
	};
	struct address_space_view view =
		address_space_at(&transcoder->symbolizer->spaces, writer, transcoder->uid, 0, time);
	if (!symbolizer_unwind(transcoder->symbolizer, &view, &captured, ret))
		output_counters(transcoder->types.recording->output)->lost_stacks++;
	if (stack->kind & STACK_SKIPS_FIRST && ret->count > 1 &&
	    ret->addresses[1] != STACK_INCOMPLETE)
		memmove(ret->addresses, ret->addresses + 1, --ret->count * sizeof(*ret->addresses));
	return sizeof(*stack) + body_size;
}

/* Returns the cache's place for an address. A return address is known by the byte before it. */
static always_inline struct named_function *cached_name(struct app_transcoder *transcoder,
							uint64_t writer, uint64_t address)
{
	uint64_t hash = (address + writer) * UINT64_C(0x9e3779b97f4a7c15);
	return &transcoder->functions[(hash >> 32) % NAMED_FUNCTIONS];
}

static always_inline bool is_named(struct app_transcoder *transcoder, uint64_t writer,
				   const char *field, bool is_return_address, uint64_t time)
{
	uint64_t address;
	memcpy(&address, field, sizeof(address));
	address -= is_return_address;
	const struct named_function *kept = cached_name(transcoder, writer, address);
	return kept->address == address && kept->writer == writer &&
	       kept->revision == transcoder->types.recording->state.symbolizer.spaces.revision &&
	       time >= kept->since && time < kept->until;
}

/* Names the function or the return address in a field, unless that has been done. */
static void name_address(struct app_transcoder *transcoder, uint64_t writer, const char *field,
			 bool is_return_address, uint64_t time)
{
	if (is_named(transcoder, writer, field, is_return_address, time))
		return;
	struct symbolizer *symbolizer = &transcoder->types.recording->state.symbolizer;
	uint64_t address;
	memcpy(&address, field, sizeof(address));
	struct named_function function = { .address = address - is_return_address,
					   .writer = writer,
					   .revision = symbolizer->spaces.revision };
	struct address_space_view view =
		address_space_at(&symbolizer->spaces, writer, transcoder->uid, 0, time);
	// No application may learn from its trace where the kernel's functions are.
	if (is_kernel_address(address) ||
	    !symbolizer_name(symbolizer, &view, address, is_return_address)) {
		function.until = UINT64_MAX;
	} else if (view.latest) {
		function.since = view.latest->since;
		function.until = view.latest->until;
	}
	*cached_name(transcoder, writer, function.address) = function;
}

/* Returns false if a worker cannot note the thread. */
static __attribute__((noinline)) bool change_writer(const struct conversion *conversion,
						    uint64_t writer, uint32_t cpu, uint64_t time)
{
	struct app_stream *stream_state = conversion->stream_state;
	struct ctf_stream *stream = stream_state->stream;
	const struct app_transcoder *transcoder = conversion->transcoder;
	if (!stream->is_on_worker)
		app_threads_use(transcoder->threads, writer);
	else if (!thread_notes_add(stream_state->notes, transcoder->types.recording->state.part,
				   &(struct thread_note){ writer, .time = time }))
		return false;
	ctf_stream_set_cpu_and_ns(stream, cpu, writer_pid_ns(writer));
	stream_state->writer = writer;
	return true;
}

/* Returns the type that a patched probe's record begins with, or NULL, and advances past it. */
static const struct app_type *take_probe_type(struct app_transcoder *transcoder, const char **data,
					      size_t *size)
{
	uint32_t number = load_u32_once(*data);
	uint64_t unread = 0;
	size_t taken = sizeof(number) + (number & EVENT_HAS_UNREAD ? sizeof(unread) : 0);
	if (*size < taken)
		return NULL;
	if (number & EVENT_HAS_UNREAD)
		memcpy(&unread, *data + sizeof(number), sizeof(unread));
	*data += taken;
	*size -= taken;
	return app_types_get_probe(&transcoder->types, number & ~EVENT_HAS_UNREAD, unread);
}

/* Writes any event. `data` and `size` are the bytes after the record's header. */
static enum verdict put_event(struct conversion *conversion, struct record_header header,
			      const char *data, size_t size)
{
	struct app_transcoder *transcoder = conversion->transcoder;
	struct app_stream *stream_state = conversion->stream_state;
	struct ctf_stream *stream = stream_state->stream;
	// Only the main thread may add a type to the trace.
	const struct app_type *type =
		stream->is_on_worker ? transcoder->types.known[record_type(header.tag)] :
				       app_types_get(&transcoder->types, record_type(header.tag));
	if (stream->is_on_worker &&
	    (!type || type->is_function_entry || type->is_probe || transcoder->symbolizer))
		return NEEDS_MAIN_THREAD;
	uint32_t cpu = stream_state->cpu;
	uint64_t time = time_convert(&conversion->times, header.time);
	if (size < transcoder->carried_size)
		return CORRUPT;
	const char *carried = data;
	data += transcoder->carried_size;
	size -= transcoder->carried_size;
	struct stack stack;
	if (transcoder->symbolizer) {
		size_t stack_size = take_stack(transcoder, header.writer, time, data, size, &stack);
		if (stack_size > size)
			return CORRUPT;
		data += stack_size;
		size -= stack_size;
	}
	if (transcoder->is_locked) {
		size -= sizeof(cpu);
		if (size <= FIELDS_SIZE_MAX)
			cpu = load_u32_once(data + size);
	}
	if (type && type->is_probe && size <= FIELDS_SIZE_MAX)
		type = take_probe_type(transcoder, &data, &size);
	if (!type || size > FIELDS_SIZE_MAX || size < type->size ||
	    (type->is_probed_call && size < SHARED_FIELDS * sizeof(uint64_t)))
		return CORRUPT;

	if (type->is_function_entry || type->is_probed_call)
		name_address(transcoder, header.writer, data, false, time);
	if (type->is_probed_call)
		name_address(transcoder, header.writer, data + sizeof(uint64_t), true, time);
	if (type->has_unread)
		output_counters(transcoder->types.recording->output)->unreadable++;
	if ((header.writer != stream_state->writer || cpu != stream->packet.cpu_id) &&
	    !change_writer(conversion, header.writer, cpu, time))
		return NEEDS_MAIN_THREAD;
	char *at = ctf_event_begin(stream, type->id, &time,
				   CONTEXTS_SIZE_MAX + size + TRANSCODE_OVERREAD);
	at = put_thread_contexts(at, thread_contexts_of(transcoder, header.writer));
	if (transcoder->carried_size)
		at = put_contexts(transcoder, at, carried);
	if (transcoder->symbolizer)
		at = stack_put(at, &stack);
	if (!(at = put_fields(at, type, data, size, &conversion->times, time)))
		return CORRUPT;
	ctf_event_end(stream, time, at);
	return WRITTEN;
}

/* What put_plain_events() keeps in registers: the open packet, and the thread that it is at. */
struct plain_run {
	char *at;
	const char *limit;
	uint64_t time;
	uint64_t events;
	uint64_t writer;
	struct thread_contexts ids;
};

/* The kinds of event that have a loop of their own. */
enum plain_kind {
	PLAIN_ANY,
	PLAIN_SMALL,		/* at most 16 bytes of numbers, with a time by the trace's clock */
	PLAIN_SMALL_BY_COUNTER, /* the same, with a value of the processor's counter */
};

/*
 * Writes the record at `at`, which has the tag `tag`, and those that follow it with the same tag.
 * No record may begin after `last`. Returns the first record that it has not written.
 */
static always_inline const char *put_events_of_type(struct plain_run *run,
						    struct time_converter *times,
						    const struct app_type *shared_type,
						    uint32_t tag, const char *at, const char *last,
						    enum plain_kind kind)
{
	// The stores of characters below would make the compiler load these again for each event.
	const uint32_t id = shared_type->id, fields_size = shared_type->size;
	const uint64_t now = times->now;
	const size_t size = record_size(tag);
	const char *limit = run->limit - size - TRANSCODE_OVERREAD;
	do {
		__builtin_prefetch(at + PREFETCH_DISTANCE);
		const volatile struct record_header *header = (const void *)at;
		uint64_t time = header->time;
		time = kind == PLAIN_SMALL ? MIN(time, now) : time_convert(times, time);
		if (unlikely(header->writer != run->writer ||
			     time - run->time > CTF_SHORT_STEP_MAX || run->at > limit))
			break;
		char *out = put_thread_contexts(ctf_put_short_header(run->at, id, time), run->ids);
		const char *fields = at + sizeof(*header);
		out = kind != PLAIN_ANY ? (char *)memcpy(out, fields, 16) + fields_size :
					  put_fields(out, shared_type, fields,
						     size - sizeof(*header), times, time);
		if (unlikely(!out))
			break;
		run->at = out;
		run->time = time;
		run->events++;
		at += size;
	} while (at <= last && load_u32_once(at) == tag);
	return at;
}

/*
 * Writes the records of patched probes from `at` on, whose record type is `probe_type`. Returns the
 * first record before `end` that needs more than its fields copied.
 */
static always_inline const char *put_probe_events(struct plain_run *run,
						  struct conversion *conversion,
						  uint32_t probe_type, const char *at,
						  const char *end)
{
	enum { HEAD_SIZE = sizeof(struct record_header) + sizeof(uint32_t) };
	struct app_transcoder *transcoder = conversion->transcoder;
	struct time_converter *times = &conversion->times;
	while (end - at >= HEAD_SIZE) {
		__builtin_prefetch(at + PREFETCH_DISTANCE);
		struct record_header header = load_header_once(at);
		uint32_t number = load_u32_once(at + sizeof(header));
		size_t size = record_size(header.tag);
		const struct app_type *type = number < transcoder->types.probe_count ?
						      transcoder->types.probes[number] :
						      NULL;
		if (unlikely(record_type(header.tag) != probe_type || !type || !type->is_plain ||
			     size > (size_t)(end - at) || size < HEAD_SIZE + type->size ||
			     size > FIELDS_SIZE_MAX))
			break;
		uint64_t time = time_convert(times, header.time);
		const char *fields = at + HEAD_SIZE;
		if (unlikely(header.writer != run->writer ||
			     time - run->time > CTF_SHORT_STEP_MAX ||
			     run->at > run->limit - size - TRANSCODE_OVERREAD))
			break;
		if (type->is_probed_call &&
		    unlikely(!is_named(transcoder, run->writer, fields, false, time) ||
			     !is_named(transcoder, run->writer, fields + sizeof(uint64_t), true,
				       time)))
			break;
		char *out = put_thread_contexts(ctf_put_short_header(run->at, type->id, time),
						run->ids);
		if (unlikely(!(out = put_fields(out, type, fields, size - HEAD_SIZE, times, time))))
			break;
		run->at = out;
		run->time = time;
		run->events++;
		at += size;
	}
	return at;
}

/*
 * The fast path, for records that carry no contexts. It adds plain events of the current thread to
 * the open packet, and returns the first record before `end` that is anything else.
 */
static __attribute__((noinline)) const char *put_plain_events(struct conversion *conversion,
							      const char *at, const char *end)
{
	const struct app_transcoder *transcoder = conversion->transcoder;
	struct ctf_stream *stream = conversion->stream_state->stream;
	uint64_t writer = conversion->stream_state->writer;
	struct plain_run run = { stream->at,   stream->limit,
				 stream->time, stream->events,
				 writer,       thread_contexts_of(transcoder, writer) };
	struct time_converter *times = &conversion->times;
	while (end - at >= (ptrdiff_t)sizeof(struct record_header)) {
		uint32_t tag = load_u32_once(at);
		const struct app_type *type = transcoder->types.known[record_type(tag)];
		size_t size = record_size(tag);
		// Only the main thread may use the cache of names.
		if (type && type->is_probe && !stream->is_on_worker) {
			at = put_probe_events(&run, conversion, record_type(tag), at, end);
			break;
		}
		if (!type || !type->is_plain || size > (size_t)(end - at) ||
		    size < sizeof(struct record_header) + type->size || size > FIELDS_SIZE_MAX)
			break;
		const char *first = at;
		const char *last = end - size;
		if (!type->only_numbers || type->duration_at || type->size > 16)
			at = put_events_of_type(&run, times, type, tag, at, last, PLAIN_ANY);
		else if (times->uses_counter)
			at = put_events_of_type(&run, times, type, tag, at, last,
						PLAIN_SMALL_BY_COUNTER);
		else
			at = put_events_of_type(&run, times, type, tag, at, last, PLAIN_SMALL);
		if (at == first)
			break;
	}
	stream->at = run.at;
	stream->time = run.time;
	stream->events = run.events;
	return at;
}

/* Takes a record of any kind. `is_near_end` says that it ends where no event can. */
static enum verdict put_record(struct conversion *conversion, struct record_header header,
			       const char *body, bool is_near_end)
{
	struct app_stream *stream_state = conversion->stream_state;
	size_t size = record_size(header.tag) - sizeof(header);
	if (record_type(header.tag) >= RECORD_FIRST_EVENT)
		return is_near_end ? CORRUPT : put_event(conversion, header, body, size);
	if (record_type(header.tag) == RECORD_PACKET) {
		if (header.writer != stream_state->lost &&
		    !ctf_stream_can_record_loss(stream_state->stream))
			return NEEDS_MAIN_THREAD;
		app_stream_note_lost(stream_state, header.writer,
				     time_convert(&conversion->times, header.time));
	} else if (header.writer && size >= sizeof(struct name_record)) {
		if (stream_state->stream->is_on_worker)
			return NEEDS_MAIN_THREAD;
		take_name_record(conversion->transcoder, header.writer, body);
	}
	return WRITTEN;
}

size_t app_transcode(struct app_transcoder *transcoder, struct app_stream *stream_state,
		     const struct app_records *records)
{
	struct ctf_stream *stream = stream_state->stream;
	struct conversion conversion = { transcoder, stream_state,
					 time_converter_at(&transcoder->types.recording->timebase,
							   records->now) };
	const char *at = records->data, *end = at + records->size;
	// Copying an event's fields reads beyond them, which must not leave the ring.
	ptrdiff_t packet_left = stream_state->packet_size -
				(ptrdiff_t)(records->position % stream_state->packet_size);
	const char *events_end =
		at + MIN((ptrdiff_t)records->size, packet_left - TRANSCODE_OVERREAD);
	bool has_fast_path = !transcoder->carried_size && !transcoder->symbolizer &&
			     !transcoder->is_locked;
	uint64_t corrupt = 0;
	// A new part may have begun since the last packet, and it needs the names again.
	stream_state->writer = 0;
	while (at < end) {
		stream->trailer.position = records->position + (at - records->data);
		struct record_header header = end - at >= (ptrdiff_t)sizeof(header) ?
						      load_header_once(at) :
						      (struct record_header){ 0 };
		size_t size = record_size(header.tag);
		bool is_whole = size >= sizeof(header) && size <= (size_t)(end - at);
		enum verdict verdict = is_whole ?
					       put_record(&conversion, header, at + sizeof(header),
							  at + size > events_end) :
					       CORRUPT;
		if (verdict != WRITTEN && stream->is_on_worker)
			break;
		corrupt += verdict == CORRUPT;
		// After an impossible size, the next record that can be found is in the next
		// packet.
		at = is_whole ? at + size : end;
		if (has_fast_path && stream->at && stream_state->writer)
			at = put_plain_events(&conversion, at, events_end);
	}
	stream->trailer.position = records->position + (at - records->data);
	if (corrupt)
		ctf_stream_record_loss(stream, LOSS_CORRUPT, corrupt, 0);
	return at - records->data;
}

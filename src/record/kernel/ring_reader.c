#include "record/kernel/ring_reader.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "bpf/stacks.h"
#include "record/kernel/transcode.h"

/* How long a ring is held back for an entry's late fields. A notifying recorder waits less. */
#define LATE_FIELDS_TIMEOUT (5 * NS_PER_S)
#define LATE_FIELDS_TIMEOUT_NOTIFYING (100 * NS_PER_MS)
/* How soon a ring whose next record was not ready is tried again. */
#define RETRY_PERIOD (2 * NS_PER_MS)
/* How often the rings are polled if some programs cannot wake the recorder. */
#define QUIET_PERIOD (10 * NS_PER_MS)

/* How far ahead of the current record the ring is fetched into the cache. */
enum { PREFETCH_DISTANCE = 1024 };

struct kernel_ring {
	struct ring_cursor cursor;
	struct kernel_reader *reader;
	struct kernel_stream stream_state;
	struct cpu_area *area;
	uint32_t index;
	uint64_t lost[LOSS_COUNT]; /* the last readings of the counters in `area` */
	bool is_behind;		   /* a thorough drain has yet to reach the ring's head */
};

struct kernel_reader {
	struct recording *recording;
	const struct tracer *tracer;
	struct kernel_transcoder transcoder;
	struct kernel_ring *rings;
	uint32_t ring_count; /* 0 until kernel_reader_open() */
	struct ring_buffer *side_ring;
	/* The late fields that have arrived, by record_id_of() their entry. */
	struct map late_fields;
	struct kernel_stream dump_stream;
	bool is_flushing;
};

/* Returns the id by which late fields refer to the record at `position` in the ring. */
static uint64_t record_id_of(const struct kernel_ring *ring, uint64_t position)
{
	return (uint64_t)ring->index << RECORD_ID_RING_SHIFT | position;
}

static int take_side_record(void *argument, void *data, size_t size)
{
	struct kernel_reader *reader = argument;
	// Anything shorter was only to wake us.
	if (size < offsetof(struct kernel_record, writer))
		return 0;
	struct kernel_record *copy = memcpy(xcalloc(1, size + sizeof(*copy)), data, size);
	uint64_t record_id = copy->time,
		 position = record_id & ((UINT64_C(1) << RECORD_ID_RING_SHIFT) - 1);
	bool is_too_late = position < reader->rings[record_id >> RECORD_ID_RING_SHIFT].cursor.tail;
	free(is_too_late ? copy : map_put(&reader->late_fields, record_id, copy));
	return 0;
}

struct error *kernel_reader_create(struct recording *recording, const struct tracer *tracer,
				   struct kernel_reader **ret)
{
	scoped_free struct kernel_reader *reader = xcalloc(1, sizeof(*reader));
	reader->recording = recording;
	reader->tracer = tracer;
	reader->side_ring =
		ring_buffer__new(tracer->memory.ringbuf_fd, take_side_record, reader, NULL);
	if (!reader->side_ring)
		return error_os(errno, "cannot map a BPF ring buffer");
	*ret = take_ptr(&reader);
	return NULL;
}

void kernel_reader_destroy(struct kernel_reader *reader)
{
	if (!reader)
		return;
	ring_buffer__free(reader->side_ring);
	kernel_transcoder_destroy(&reader->transcoder);
	map_destroy(&reader->late_fields, free);
	for (uint32_t i = 0; i < reader->ring_count; i++) {
		thread_notes_clear(&reader->rings[i].cursor.notes);
		kernel_stream_destroy(&reader->rings[i].stream_state);
	}
	kernel_stream_destroy(&reader->dump_stream);
	free(reader->rings);
	free(reader);
}

void kernel_reader_read_side_ring(struct kernel_reader *reader)
{
	ring_buffer__consume(reader->side_ring);
}

/* Writes a record that has RECORD_HAS_LATE_FIELDS. `late_fields` is NULL if none has come. */
static void write_pending(struct kernel_ring *ring, const struct kernel_record *record,
			  const struct kernel_record *late_fields)
{
	if (late_fields ? late_fields->type != KERNEL_TYPE_NONE :
			  !(record->unread_bits & RECORD_IS_UNDECIDED))
		kernel_transcode(&ring->reader->transcoder, &ring->stream_state, record,
				 late_fields ? late_fields : record);
	else if (!late_fields)
		ctf_stream_record_loss(ring->cursor.stream, LOSS_UNREADABLE, 1, record->time);
}

/* Returns how many bytes wait in this ring, and in the others that a drain could not empty. */
static uint64_t measure_held_back(const struct kernel_ring *ring)
{
	uint64_t bytes = 0;
	for (uint32_t i = 0; i < ring->reader->ring_count; i++) {
		const struct kernel_ring *other = &ring->reader->rings[i];
		if (other == ring || other->is_behind)
			bytes += other->area->head - other->cursor.tail;
	}
	return bytes;
}

static bool can_await_late_fields(const struct kernel_ring *ring,
				  const struct kernel_record *record)
{
	const struct kernel_reader *reader = ring->reader;
	const struct recording *recording = reader->recording;
	uint64_t timeout = reader->tracer->hooks.config.wake_per_event ?
				   LATE_FIELDS_TIMEOUT_NOTIFYING :
				   LATE_FIELDS_TIMEOUT;
	if (reader->is_flushing || recording->is_stopped || recording->is_ending_chunk ||
	    recording->timebase.now >= record->time + timeout)
		return false;
	// The open chunk must be able to take what is held back, whenever it ends.
	return ring->area->head - ring->cursor.tail < ring->cursor.size / 2 &&
	       measure_held_back(ring) < output_catch_up_room(recording->output) / 2;
}

/* Writes the pending record at `position`, or returns false to wait for its late fields. */
static bool take_pending(struct kernel_ring *ring, const struct kernel_record *record,
			 uint64_t position)
{
	struct kernel_reader *reader = ring->reader;
	if (ring->cursor.stream->is_on_worker)
		return false;
	ring->cursor.tail = position;
	uint64_t record_id = record_id_of(ring, position);
	scoped_free struct kernel_record *late_fields = map_take(&reader->late_fields, record_id);
	if (!late_fields) {
		kernel_reader_read_side_ring(reader);
		late_fields = map_take(&reader->late_fields, record_id);
	}
	if (!late_fields && can_await_late_fields(ring, record))
		return false;
	write_pending(ring, record, late_fields);
	return true;
}

/* Takes a reading of how many events have found the ring full, and writes any rise. */
static void note_discarded(struct kernel_ring *ring, uint64_t count, uint64_t time)
{
	uint64_t rise = counter_rise(&ring->lost[LOSS_BUFFER_FULL], count);
	if (rise)
		ctf_stream_record_loss(ring->cursor.stream, LOSS_BUFFER_FULL, rise, time);
}

static const struct kernel_packet *packet_at(const struct kernel_ring *ring, uint64_t position)
{
	return &ring->area->packets[position % ring->cursor.size / ring->cursor.packet_size];
}

static const struct kernel_record *record_at(const struct kernel_ring *ring, uint64_t position)
{
	const char *data = (const char *)(ring->area + 1);
	return (const void *)(data + (position & (ring->cursor.size - 1)));
}

/* Returns where the records of the packet at `start` end, or 0 if one is still being written. */
static uint64_t find_end(const struct kernel_ring *ring, uint64_t start)
{
	uint64_t size = ring->cursor.packet_size;
	// Pairs with the addition in emit_commit(). The head must be loaded after it.
	uint64_t end = start + load_acquire(&packet_at(ring, start)->committed) -
		       start / ring->cursor.size * size;
	uint64_t head = load_acquire(&ring->area->head);
	return end == MIN(head, start + size) ? end : 0;
}

static uint64_t load_head(const struct ring_cursor *cursor)
{
	return load_relaxed(&((const struct kernel_ring *)cursor)->area->head);
}

static uint64_t measure_packet(const struct ring_cursor *cursor)
{
	uint64_t end = find_end((const struct kernel_ring *)cursor,
				cursor->tail - cursor->tail % cursor->packet_size);
	return end ? MIN(end, cursor->head) - cursor->tail : 0;
}

static struct ring_slice find_slice(const struct ring_cursor *cursor, uint64_t size, uint64_t until)
{
	uint64_t available = measure_packet(cursor);
	struct ring_slice slice = { 0 };
	while (slice.size < MIN(size, available)) {
		const struct kernel_record *record =
			record_at((const struct kernel_ring *)cursor, cursor->tail + slice.size);
		if (record->type == KERNEL_TYPE_NONE)
			return (struct ring_slice){ available, slice.time };
		if (record->time > until)
			break;
		slice = (struct ring_slice){ slice.size + 8 * record->words, record->time };
	}
	return slice;
}

static bool take_records(struct ring_cursor *cursor, uint64_t size)
{
	struct kernel_ring *ring = (struct kernel_ring *)cursor;
	struct kernel_transcoder *transcoder = &ring->reader->transcoder;
	uint64_t at = cursor->tail, end = at + size;
	if (at % cursor->packet_size == 0) {
		uint64_t lost = packet_at(ring, at)->lost;
		if (lost != ring->lost[LOSS_BUFFER_FULL] &&
		    !ctf_stream_can_record_loss(cursor->stream))
			return false;
		note_discarded(ring, lost, record_at(ring, at)->time);
	}
	while (at < end) {
		const struct kernel_record *record = record_at(ring, at);
		__builtin_prefetch((const char *)record + PREFETCH_DISTANCE);
		if (record->type == KERNEL_TYPE_NONE) {
			at = end;
			break;
		}
		if (record->unread_bits & RECORD_HAS_LATE_FIELDS ?
			    !take_pending(ring, record, at) :
			    !kernel_transcode(transcoder, &ring->stream_state, record, record))
			break;
		at += 8 * record->words;
	}
	cursor->tail = at;
	// Programs may reuse the room once they see this tail.
	store_release(&ring->area->tail, at);
	return at >= end;
}

/* Kernel records have the times of the trace's clock, so they need no converting. */
static bool take_on_worker(struct ring_cursor *cursor, uint64_t size, UNUSED uint64_t now)
{
	return take_records(cursor, size);
}

static void take_notes(struct ring_cursor *cursor)
{
	struct state_store *state = &((struct kernel_ring *)cursor)->reader->recording->state;
	for (const struct thread_note *note; (note = thread_notes_take(&cursor->notes));)
		kernel_threads_use(&state->kernel_threads, note->writer, note->name, note->time);
}

struct live_kernel_ring {
	struct live_ring base;
	const struct kernel_ring *ring;
};

static uint64_t find_live_end(const struct live_ring *live, uint64_t start)
{
	return find_end(((const struct live_kernel_ring *)live)->ring, start);
}

static void copy_newest(struct ring_cursor *cursor, uint64_t size)
{
	const struct kernel_ring *ring = (const struct kernel_ring *)cursor;
	struct live_kernel_ring live = {
		{ (const char *)(ring->area + 1), cursor->size, cursor->packet_size,
		  &ring->area->head, find_live_end,
		  ring->reader->recording->config.overwrites ? UINT64_MAX : cursor->tail },
		ring,
	};
	ring_copy_take(&cursor->copy, &live.base, cursor->tail, size);
}

static void write_copied(struct ring_cursor *cursor, uint64_t position, const char *records,
			 uint64_t size)
{
	struct kernel_ring *ring = (struct kernel_ring *)cursor;
	struct kernel_reader *reader = ring->reader;
	for (uint64_t at = 0; at < size;) {
		const struct kernel_record *record = (const void *)(records + at);
		if (record->type == KERNEL_TYPE_NONE)
			return;
		if (record->unread_bits & RECORD_HAS_LATE_FIELDS)
			write_pending(ring, record,
				      map_get(&reader->late_fields,
					      record_id_of(ring, position + at)));
		else
			kernel_transcode(&reader->transcoder, &ring->stream_state, record, record);
		at += 8 * record->words;
	}
}

/* A record's last word is the offset of its stacks, which include the id of its process. */
static uint32_t find_machine_pid(const char *record, uint64_t size)
{
	uint64_t offset = *(const volatile uint64_t *)(record + size - sizeof(offset));
	uint32_t pid = 0;
	if (offset && offset < size && size - offset >= offsetof(struct kernel_stacks, registers))
		memcpy(&pid, record + offset + offsetof(struct kernel_stacks, pid), sizeof(pid));
	return pid;
}

static uint64_t keep_state(struct ring_cursor *cursor)
{
	const struct kernel_ring *ring = (const struct kernel_ring *)cursor;
	struct state_store *state = &ring->reader->recording->state;
	// Kernel records carry their threads' names, so without mappings there is nothing to keep.
	if (!state->symbolizer.spaces.by_pid.count)
		return UINT64_MAX;

	scoped(ring_writers_destroy) struct ring_writers writers = { 0 };
	const struct hooks *hooks = &ring->reader->tracer->hooks;
	uint64_t head = load_acquire(&ring->area->head), packet = cursor->packet_size;
	uint64_t seen_until = UINT64_MAX, time = 0;
	for (uint64_t at = MAX(cursor->tail, ring_oldest_packet(head, cursor->size, packet));
	     at < head; at = align_up(at + 1, packet)) {
		uint64_t start = at & -packet, end = find_end(ring, start);
		if (!end && load_relaxed(&ring->area->head) < start + cursor->size)
			seen_until = MIN(seen_until, time);
		for (uint64_t next = at; next + sizeof(struct kernel_record) <= end;) {
			struct kernel_record record;
			const char *place = (const char *)record_at(ring, next);
			memcpy(&record, place, sizeof(record));
			uint64_t size = sizeof(uint64_t) * record.words;
			if (record.type == KERNEL_TYPE_NONE || record.type >= hooks->event_count ||
			    size < sizeof(record) || size > end - next)
				break;
			struct ring_writer *entry =
				ring_writers_add(&writers, record.writer, time = record.time);
			if (!entry->machine_pid &&
			    hooks->events[record.type]->stacks.kinds & STACK_USER)
				entry->machine_pid = find_machine_pid(place, size);
			next += size;
		}
	}
	state_store_keep(state, NULL, &writers);
	return seen_until;
}

static void clear(struct ring_cursor *cursor)
{
	const struct kernel_ring *ring = (const struct kernel_ring *)cursor;
	if (!ring->reader->recording->is_snapshot)
		return;
	cursor->tail = load_acquire(&ring->area->head);
	store_release(&ring->area->tail, cursor->tail);
}

static void measure(const struct ring_cursor *cursor, struct ring_usage *usage)
{
	const struct cpu_area *area = ((const struct kernel_ring *)cursor)->area;
	usage->ring_size = cursor->size;
	ring_usage_add(usage, cursor, area->head, area->lost[LOSS_BUFFER_FULL]);
}

void kernel_reader_open(struct kernel_reader *reader)
{
	static const struct ring_ops ops = {
		.load_head = load_head,
		.measure_packet = measure_packet,
		.find_slice = find_slice,
		.take = take_records,
		.take_on_worker = take_on_worker,
		.take_notes = take_notes,
		.copy = copy_newest,
		.write_copied = write_copied,
		.keep_state = keep_state,
		.clear = clear,
		.measure = measure,
	};
	struct recording *recording = reader->recording;
	const struct kernel_memory *memory = &reader->tracer->memory;
	reader->transcoder = (struct kernel_transcoder){
		.hooks = &reader->tracer->hooks,
		.output = recording->output,
		.state = &recording->state,
		.class = recording_class(recording, KERNEL_UID),
		.contexts = recording->contexts.set & CONTEXTS_OF_KERNEL,
	};
	reader->ring_count = memory->ring_count;
	reader->rings = xcalloc(memory->ring_count, sizeof(*reader->rings));
	scoped_free char *set = recording_name_streams(recording, KERNEL_UID, true);
	for (uint32_t i = 0; i < memory->ring_count; i++) {
		uint32_t cpu = memory->ring_cpus[i];
		struct ctf_stream *stream =
			recording_add_stream(recording, KERNEL_UID, set, cpu, cpu);
		reader->rings[i] = (struct kernel_ring){
			.cursor = { &ops, stream, memory->ring_size,
				    .packet_size = memory->packet_size },
			.reader = reader,
			.stream_state = { stream, &reader->rings[i].cursor.notes, .cpu = cpu },
			.area = kernel_memory_area(memory, i),
			.index = i,
		};
	}
}

void kernel_reader_collect_rings(struct kernel_reader *reader, struct ring_list *rings)
{
	for (uint32_t i = 0; i < reader->ring_count; i++)
		*array_push(rings->items, rings->count) = &reader->rings[i].cursor;
}

void kernel_reader_list_rings(struct kernel_reader *reader, struct drain *drain)
{
	for (uint32_t i = 0; i < reader->ring_count && !reader->recording->is_snapshot; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		ring->cursor.head = load_head(&ring->cursor);
		drain_add_ring(drain, &ring->cursor);
	}
}

/* In a flight recorder, frees the late fields of the records that have been overwritten. */
static void sweep_late_fields(struct kernel_reader *reader)
{
	struct map kept = { 0 };
	for (size_t i = 0; i < reader->late_fields.capacity; i++) {
		const struct map_entry *entry = &reader->late_fields.entries[i];
		const struct kernel_ring *ring =
			entry->value ? &reader->rings[entry->key >> RECORD_ID_RING_SHIFT] : NULL;
		if (ring && record_id_of(ring, ring->area->head) - entry->key <= ring->cursor.size)
			map_put(&kept, entry->key, entry->value);
		else
			free(entry->value);
	}
	map_destroy(&reader->late_fields, NULL);
	reader->late_fields = kept;
}

void kernel_reader_drain(struct kernel_reader *reader, struct drain *drain)
{
	bool wake_per_event = reader->tracer->hooks.config.wake_per_event;
	if (reader->tracer->hooks.needs_polling)
		drain_repeat_within(drain, wake_per_event ? NS_PER_MS : QUIET_PERIOD);
	for (uint32_t i = 0; i < reader->ring_count && !reader->recording->is_snapshot; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		bool takes_all = drain->is_thorough || wake_per_event || ring->is_behind;
		bool is_done = drain_ring(drain, &ring->cursor, takes_all);
		ring->is_behind = takes_all && !is_done;
		if (is_done)
			continue;
		drain_repeat_within(drain, wake_per_event ? RETRY_PERIOD / 16 : RETRY_PERIOD);
		drain->watermark = MIN(drain->watermark, ring->cursor.stream->time);
	}
	if (drain->is_thorough && reader->recording->is_snapshot)
		sweep_late_fields(reader);
	output_flush_sidecars(reader->recording->output);
}

void kernel_reader_flush(struct kernel_reader *reader)
{
	struct recording *recording = reader->recording;
	struct drain drain = { recording, .is_thorough = true };
	reader->is_flushing = true;
	for (uint32_t i = 0; i < reader->ring_count && !recording->is_snapshot; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		ring->cursor.head = load_head(&ring->cursor);
		// A program may have been preempted in the middle of its record.
		int tries = 1000;
		while (!drain_ring(&drain, &ring->cursor, true) && --tries)
			usleep(1000);
		timebase_advance(&recording->timebase);
		note_discarded(ring, ring->area->lost[LOSS_BUFFER_FULL], recording->timebase.now);
		ctf_stream_flush(ring->cursor.stream);
		if (!tries)
			recording_report_gap(recording, NULL,
					     error_new("a task on CPU %u never finished its event, "
						       "so the last events of that CPU are missing",
						       ring->stream_state.cpu));
	}
	reader->is_flushing = false;
}

void kernel_reader_read_counters(struct kernel_reader *reader)
{
	for (uint32_t i = 0; i < reader->ring_count; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		for (int cause = 0; cause < LOSS_COUNT; cause++)
			// The packets of a ring that is drained say when it was full.
			if (cause != LOSS_BUFFER_FULL || reader->recording->is_snapshot)
				recording_lose(reader->recording, KERNEL_UID, cause,
					       counter_rise(&ring->lost[cause],
							    ring->area->lost[cause]));
	}
}

/* Writes the records of a state dump as events, all with the same time. */
static void write_state(struct kernel_reader *reader, struct kernel_stream *stream_state,
			struct text *records, uint64_t time)
{
	uint64_t count = 0;
	for (size_t at = 0; at < records->length; count++) {
		struct kernel_record *record = (struct kernel_record *)(records->data + at);
		record->time = time;
		kernel_transcode(&reader->transcoder, stream_state, record, record);
		at += 8 * record->words;
	}
	if (count)
		ctf_stream_flush(stream_state->stream);
	output_counters(reader->recording->output)->state_dump_events += count;
}

void kernel_reader_write_first_state(struct kernel_reader *reader, struct text *records)
{
	write_state(reader, &reader->rings->stream_state, records, reader->recording->timebase.now);
}

void kernel_reader_add_dump(struct kernel_reader *reader)
{
	struct recording *recording = reader->recording;
	struct state_dump *dump = &recording->state.dump;
	// The dump needs a stream of its own, since the rings may hold earlier events.
	if (dump->records.length && !reader->dump_stream.stream) {
		scoped_free char *set = recording_name_streams(recording, KERNEL_UID, false);
		uint32_t cpu = reader->dump_stream.cpu = reader->rings->stream_state.cpu;
		reader->dump_stream.stream =
			recording_add_stream(recording, KERNEL_UID, set, cpu, cpu);
	}
	if (!recording->is_snapshot)
		write_state(reader, &reader->dump_stream, &dump->records, dump->time);
}

void kernel_reader_write_copies(struct kernel_reader *reader)
{
	for (uint32_t i = 0; i < reader->ring_count; i++)
		ring_cursor_write_copy(&reader->rings[i].cursor, reader->recording);
	struct state_dump *dump = &reader->recording->state.dump;
	write_state(reader, &reader->dump_stream, &dump->records, dump->time);
}

#include "record/user/app_ring.h"

#include <sys/param.h>

#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"

/* How many wake-ups ahead of the writers a ring's pages are prepared. */
enum { PREPARED_STRIDES = 2 };

void app_ring_release(struct app_ring *ring, uint64_t tail)
{
	ring->cursor.tail = tail;
	// Pairs with the acquire in ring_step(): we have finished reading these bytes.
	store_release(&ring->shared->tail, tail);
	if (ring->recording->config.blocks)
		sys_futex_wake((const void *)&ring->shared->tail);
}

static uint64_t load_head(const struct ring_cursor *cursor)
{
	// Pairs with the store that ends a writer's sequence: the records before head are whole.
	return load_acquire(&((const struct app_ring *)cursor)->shared->head);
}

static struct time_converter convert_on_main_thread(const struct app_ring *ring)
{
	return time_converter_at(&ring->recording->timebase, ring->recording->timebase.now);
}

static uint64_t measure_packet(const struct ring_cursor *cursor)
{
	return MIN(cursor->packet_size - cursor->tail % cursor->packet_size,
		   cursor->head - cursor->tail);
}

static struct ring_slice find_slice(const struct ring_cursor *cursor, uint64_t size, uint64_t until)
{
	const struct app_ring *ring = (const struct app_ring *)cursor;
	const char *records = ring_view_at(&ring->place, cursor->tail);
	uint64_t available = measure_packet(cursor);
	struct time_converter times = convert_on_main_thread(ring);
	struct ring_slice slice = { 0 };
	while (slice.size < MIN(size, available)) {
		struct record_header header;
		uint64_t whole =
			record_read_header(records + slice.size, available - slice.size, &header);
		// app_transcode() counts the rest of the packet as corrupt.
		if (!whole)
			return (struct ring_slice){ available, slice.time };
		uint64_t time = time_convert(&times, header.time);
		if (time > until)
			break;
		slice = (struct ring_slice){ slice.size + whole, time };
	}
	return slice;
}

void app_ring_prepare(struct app_ring *ring, uint64_t end)
{
	end = MIN(end, ring->cursor.size) & -(uint64_t)SECTION_ALIGN;
	if (end <= ring->prepared)
		return;
	sys_advise(ring->place.data + ring->prepared, end - ring->prepared, MADV_POPULATE_READ);
	ring->prepared = end;
}

static bool take_until(struct ring_cursor *cursor, uint64_t size, uint64_t now)
{
	struct app_ring *ring = (struct app_ring *)cursor;
	if (ring->guard->tripped)
		return false;
	app_ring_prepare(ring,
			 cursor->head + PREPARED_STRIDES * ring_wake_stride(cursor->size,
									    cursor->packet_size));
	uint64_t start = cursor->tail;
	struct app_records records = { ring_view_at(&ring->place, start), size, start, now };
	uint64_t taken = app_transcode(ring->transcoder, &ring->stream_state, &records);
	app_ring_release(ring, start + taken);
	return taken == size;
}

static bool take_records(struct ring_cursor *cursor, uint64_t size)
{
	return take_until(cursor, size, ((struct app_ring *)cursor)->recording->timebase.now);
}

static void take_notes(struct ring_cursor *cursor)
{
	struct app_threads *threads = ((struct app_ring *)cursor)->transcoder->threads;
	// A thread logs its name before its first event.
	threads->read_log(threads->buffer);
	for (const struct thread_note *note; (note = thread_notes_take(&cursor->notes));)
		app_threads_use(threads, note->writer);
}

/* Copies the ring's newest `size` bytes or so, but none from before the position `from`. */
static void copy_from(struct app_ring *ring, uint64_t from, uint64_t size)
{
	struct live_ring live = {
		.data = ring->place.data,
		.size = ring->cursor.size,
		.packet_size = ring->place.packet_size,
		.head = &ring->shared->head,
		.kept_from = ring->recording->config.overwrites ? UINT64_MAX :
								  load_relaxed(&ring->shared->tail),
	};
	ring_copy_take(&ring->cursor.copy, &live, from, size);
}

static void copy_newest(struct ring_cursor *cursor, uint64_t size)
{
	copy_from((struct app_ring *)cursor, cursor->tail, size);
}

static void write_copied(struct ring_cursor *cursor, uint64_t position, const char *records,
			 uint64_t size)
{
	struct app_ring *ring = (struct app_ring *)cursor;
	struct app_records copied = { records, size, position, ring->recording->timebase.now };
	if (!ring->guard->tripped)
		app_transcode(ring->transcoder, &ring->stream_state, &copied);
}

static uint64_t keep_state(struct ring_cursor *cursor)
{
	const struct app_ring *ring = (const struct app_ring *)cursor;
	scoped(ring_writers_destroy) struct ring_writers writers = { 0 };
	uint64_t head = load_acquire(&ring->shared->head);
	timebase_advance(&ring->recording->timebase);
	struct time_converter times = convert_on_main_thread(ring);
	uint64_t at =
		MAX(cursor->tail, ring_oldest_packet(head, cursor->size, cursor->packet_size));
	for (uint64_t left = at < head ? MIN(head - at, cursor->size) : 0; left;) {
		uint64_t rest = MIN(cursor->packet_size - at % cursor->packet_size, left);
		struct record_header header;
		uint64_t size = record_read_header(ring_view_at(&ring->place, at), rest, &header);
		if (!size)
			size = rest;
		else if (record_type(header.tag) >= RECORD_FIRST_EVENT)
			ring_writers_add(&writers, header.writer,
					 time_convert(&times, header.time));
		at += size;
		left -= size;
	}
	state_store_keep(&ring->recording->state, ring->transcoder->threads, &writers);
	return UINT64_MAX;
}

void app_ring_clear(struct ring_cursor *cursor)
{
	struct app_ring *ring = (struct app_ring *)cursor;
	if (ring->recording->is_snapshot) {
		app_ring_release(ring, load_acquire(&ring->shared->head));
		counter_rise(&ring->stream_state.lost, load_relaxed(&ring->shared->lost));
	}
	store_relaxed(&ring->shared->saved, cursor->tail);
	store_relaxed(&ring->shared->saved_lost, ring->stream_state.lost);
}

static void measure(const struct ring_cursor *cursor, struct ring_usage *usage)
{
	const struct ring *shared = ((const struct app_ring *)cursor)->shared;
	usage->ring_size = MAX(usage->ring_size, cursor->size);
	ring_usage_add(usage, cursor, load_relaxed(&shared->head), load_relaxed(&shared->lost));
}

void app_ring_open(struct app_ring *ring, struct ctf_stream *stream, uint32_t cpu)
{
	static const struct ring_ops ops = {
		.load_head = load_head,
		.measure_packet = measure_packet,
		.find_slice = find_slice,
		.take = take_records,
		.take_on_worker = take_until,
		.take_notes = take_notes,
		.copy = copy_newest,
		.write_copied = write_copied,
		.keep_state = keep_state,
		.clear = app_ring_clear,
		.measure = measure,
	};
	ring->cursor = (struct ring_cursor){ &ops, stream, ring_view_size(&ring->place),
					     .packet_size = ring->place.packet_size };
	ring->stream_state = (struct app_stream){ stream, &ring->cursor.notes, cpu,
						  .packet_size = ring->place.packet_size };
}

void app_ring_list(struct app_ring *ring, struct drain *drain)
{
	struct ring_cursor *cursor = &ring->cursor;
	if (cursor->head - cursor->tail > cursor->size) {
		ctf_stream_record_loss(cursor->stream, LOSS_CORRUPT, 1, 0);
		ctf_stream_flush(cursor->stream);
		app_ring_release(ring, cursor->head);
	}
	drain_add_ring(drain, cursor);
}

void app_ring_note_losses(struct app_ring *ring)
{
	app_stream_note_lost(&ring->stream_state, load_relaxed(&ring->shared->lost),
			     ring->recording->timebase.now);
	ctf_stream_flush(ring->cursor.stream);
}

void app_ring_recover(struct app_ring *ring, const struct ctf_trailer *last)
{
	uint64_t from = MAX(load_relaxed(&ring->shared->saved), last ? last->position : 0);
	copy_from(ring, from, UINT64_MAX);
	ring->stream_state.lost =
		MAX(load_relaxed(&ring->shared->saved_lost), last ? last->lost : 0);
	// The killed recorder had taken the records before the copy, and writers have reused their
	// room since.
	if (ring->cursor.copy.start > from && !ring->recording->config.overwrites)
		ctf_stream_record_loss(ring->cursor.stream, LOSS_KILLED, 1, 0);
	ctf_stream_flush(ring->cursor.stream);
}

static bool writer_has_died(uint64_t writer)
{
	// The ids of a thread in another PID namespace mean nothing here.
	if (writer_pid_ns(writer) != proc_namespace(0, "pid"))
		return false;
	struct proc_stat stat;
	if (syscall(SYS_tgkill, writer_pid(writer), writer_tid(writer), 0) < 0 && errno == ESRCH)
		return true;
	return proc_stat_read(writer_pid(writer), &stat) && stat.ended;
}

bool app_ring_reclaim(struct app_ring *ring)
{
	uint64_t owner = atomic_load(&ring->shared->owner);
	if (owner && owner == ring->owner && writer_has_died(owner))
		atomic_compare_exchange_strong(&ring->shared->owner, &owner, 0);
	ring->owner = atomic_load(&ring->shared->owner);
	return ring->owner != 0;
}

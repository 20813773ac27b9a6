#include "record/user/buffer_reader.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/map.h"
#include "record/user/count_reader.h"
#include "record/user/sigbus_guard.h"
#include "record/user/transcode.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"

/* For how long after its last event a buffer counts as active. */
#define ACTIVE_TIME NS_PER_S

struct buffer_reader {
	struct recording *recording;
	int fd;
	uid_t uid;
	struct buffer buffer;
	struct sigbus_guard guard;
	bool is_broken;
	struct ring_cursor *cursors;
	struct ring_place *places;
	uint64_t counters[BUFFER_COUNTERS];
	uint64_t logs_read[BUFFER_LOGS];
	uint64_t logs_seen[BUFFER_LOGS];      /* how many had been logged at the last look */
	uint64_t logs_abandoned[BUFFER_LOGS]; /* how many had been logged at the last thorough drain
					       */
	uint64_t heads_sum;		      /* at the last poll of names */
	uint64_t active_at;
	struct app_transcoder transcoder;
};

static const enum loss counter_causes[] = {
	[COUNTER_NO_RING] = LOSS_NO_BUFFER,
	[COUNTER_REGISTRY_FULL] = LOSS_REGISTRY_FULL,
	[COUNTER_TOO_LARGE] = LOSS_TOO_LARGE,
	[COUNTER_BUSY] = LOSS_BUSY,
};

static name_log_reader read_name_log;

struct error *buffer_reader_create(struct recording *recording, int fd, uid_t uid,
				   enum buffer_mode mode, struct buffer_reader **ret)
{
	const struct geometry *geometry = &recording->desc.geometry;
	struct buffer buffer;
	buffer_measure(&buffer, geometry, mode);
	int result = buffer_map(&buffer, fd);
	if (result < 0) {
		close(fd);
		return error_os(-result, "cannot map the buffers of user %u", uid);
	}

	struct buffer_reader *reader = *ret = xcalloc(1, sizeof(*reader));
	reader->recording = recording;
	reader->fd = fd;
	reader->uid = uid;
	reader->buffer = buffer;
	reader->places = xcalloc(buffer.ring_count, sizeof(*reader->places));
	buffer_place_rings(&buffer, geometry->cpus, reader->places);
	sigbus_guard_add(&reader->guard, buffer.header, buffer.size);
	struct app_transcoder *transcoder = &reader->transcoder;
	transcoder->types.recording = recording;
	transcoder->types.is_counting = buffer.table_size;
	transcoder->types.registry = buffer.registry;
	transcoder->types.writer = output_writer(recording->output, uid);
	transcoder->types.class = recording_class(recording, uid);
	transcoder->timebase = &recording->timebase;
	transcoder->symbolizer = buffer.has_stacks ? &recording->state.symbolizer : NULL;
	transcoder->uid = uid;
	transcoder->threads =
		state_store_add_threads(&recording->state, uid, read_name_log, reader);
	reader->active_at = recording->timebase.now;
	app_transcoder_set_contexts(transcoder, &recording->contexts);
	transcoder->is_locked = mode == BUFFER_LOCKED;

	scoped_free char *set = recording_name_streams(recording, uid, mode == BUFFER_RSEQ);
	reader->cursors = xcalloc(buffer.ring_count, sizeof(*reader->cursors));
	for (uint32_t ring = 0; ring < buffer.ring_count; ring++) {
		if (buffer.table_size || !buffer_has_ring(&buffer, geometry->cpus, ring))
			continue;
		struct ring_cursor *cursor = &reader->cursors[ring];
		cursor->cpu = mode == BUFFER_RSEQ ? ring : 0;
		cursor->stream = recording_add_stream(recording, uid, set, ring, cursor->cpu);
		cursor->stream->trailer.ring = recording->config.id ^
					       ((uint64_t)uid << 32 | mode << 16 | ring);
	}
	return NULL;
}

void buffer_reader_destroy(struct buffer_reader *reader)
{
	app_types_destroy(&reader->transcoder.types);
	state_store_remove_threads(&reader->recording->state, reader->transcoder.threads);
	sigbus_guard_remove(&reader->guard);
	close(reader->fd);
	free(reader->cursors);
	free(reader->places);
	free(reader);
}

bool buffer_reader_is_removed(const struct buffer_reader *reader)
{
	struct stat info;
	return fstat(reader->fd, &info) == 0 && !info.st_nlink;
}

void buffer_reader_note_use(struct buffer_reader *reader, void *is_used)
{
	// Only a file's sole holder gets this lease. Its signal is one that does nothing.
	bool is_sole = fcntl(reader->fd, F_SETSIG, SIGURG) == 0 &&
		       fcntl(reader->fd, F_SETLEASE, F_WRLCK) == 0;
	if (is_sole)
		fcntl(reader->fd, F_SETLEASE, F_UNLCK);
	*(bool *)is_used |= !is_sole;
}

static void release_room(struct buffer_reader *reader, uint32_t index, uint64_t tail)
{
	struct ring *ring = &reader->buffer.header->rings[index];
	reader->cursors[index].tail = tail;
	// Pairs with the acquire in ring_step(): we have finished reading these bytes.
	store_release(&ring->tail, tail);
	if (reader->recording->config.blocks)
		sys_futex_wake((const void *)&ring->tail);
}

/* Returns how many bytes of the ring's next packet this drain can read. */
static uint64_t measure_packet(const struct buffer_reader *reader, uint32_t index)
{
	const struct ring_cursor *cursor = &reader->cursors[index];
	uint64_t packet_size = reader->places[index].packet_size;
	return MIN(packet_size - cursor->tail % packet_size, cursor->head - cursor->tail);
}

static struct ring_slice find_slice(void *argument, uint32_t index, uint64_t size, uint64_t until)
{
	struct buffer_reader *reader = argument;
	const char *records = ring_place_at(&reader->places[index], reader->cursors[index].tail);
	uint64_t available = measure_packet(reader, index);
	struct ring_slice slice = { 0 };
	while (slice.size < MIN(size, available)) {
		struct record_header header;
		uint64_t whole =
			record_read_header(records + slice.size, available - slice.size, &header);
		// transcode() counts the rest of the packet as corrupt.
		if (!whole)
			return (struct ring_slice){ available, slice.time };
		uint64_t time = timebase_convert(&reader->recording->timebase, header.time);
		if (time > until)
			break;
		slice = (struct ring_slice){ slice.size + whole, time };
	}
	return slice;
}

static bool take_records(void *argument, uint32_t index, uint64_t size)
{
	struct buffer_reader *reader = argument;
	if (reader->guard.tripped)
		return false;
	struct ring_cursor *cursor = &reader->cursors[index];
	uint64_t start = cursor->tail;
	memcpy(reader->recording->packet, ring_place_at(&reader->places[index], start), size);
	release_room(reader, index, start + size);
	app_transcode(&reader->transcoder, cursor, start, reader->recording->packet, size);
	return true;
}

static const struct ring_reader ring_reader = { find_slice, take_records };

static void list_ring_cursor(struct buffer_reader *reader, uint32_t index, struct drain *drain)
{
	struct ring_cursor *cursor = &reader->cursors[index];
	if (cursor->head - cursor->tail > ring_place_size(&reader->places[index])) {
		ctf_stream_lose(cursor->stream, LOSS_CORRUPT, 1, 0);
		ctf_stream_flush(cursor->stream);
		release_room(reader, index, cursor->head);
	}
	struct waiting_ring waiting = { &ring_reader, reader, index, .stream = cursor->stream };
	drain_add_ring(drain, waiting, cursor->head - cursor->tail);
}

static void drain_ring_cursor(struct buffer_reader *reader, uint32_t index, struct drain *drain,
			      bool takes_all)
{
	struct ring_cursor *cursor = &reader->cursors[index];
	uint64_t packet_size = reader->places[index].packet_size;
	uint64_t left_over = takes_all ? 0 : cursor->head % packet_size;
	while (cursor->head - cursor->tail > left_over) {
		drain_enforce_size_limit(drain);
		if (!take_records(reader, index, measure_packet(reader, index)))
			break;
	}
	ctf_stream_flush(cursor->stream);
}

static void read_log(struct buffer_reader *reader, enum buffer_log log)
{
	uint64_t *read = &reader->logs_read[log];
	uint64_t logged =
		reader->buffer.logs[log] ? load_relaxed(&reader->buffer.header->logged[log]) : 0;
	if (logged - *read > LOG_LENGTH)
		*read = logged - MIN(logged, LOG_LENGTH);
	bool awaits = false;
	for (uint64_t index = *read; index != logged; index++) {
		log_serial *serial = buffer_log_entry(&reader->buffer, log, index);
		// These pair with the stores in log_entry().
		bool whole = load_acquire(serial) == index + 1;
		union {
			struct name_entry name;
			struct mapping_entry mapping;
		} entry;
		memcpy(&entry, (const void *)serial, log_entry_size(log));
		atomic_thread_fence(memory_order_acquire);
		whole &= load_relaxed(serial) == index + 1;
		// Its writer may yet finish it. Others' events cannot wait, and an entry can be
		// taken twice.
		awaits |= !whole && index >= reader->logs_abandoned[log];
		if (whole && log == LOG_MAPPINGS)
			address_spaces_add_reported(&reader->recording->state.symbolizer.spaces,
						    reader->uid, &entry.mapping);
		else if (whole)
			app_transcoder_take_name(&reader->transcoder, &entry.name);
		*read += !awaits;
	}
	reader->logs_seen[log] = logged;
	if (log == LOG_NAMES)
		store_relaxed(&reader->buffer.header->names_read, *read);
}

static void read_name_log(void *reader)
{
	read_log(reader, LOG_NAMES);
}

/* For a recovery, which must not count again what the trace has. */
static void save_counters(struct buffer_reader *reader, bool have_risen)
{
	struct recording *recording = reader->recording;
	struct buffer_header *header = reader->buffer.header;
	if (recording->is_snapshot || recording->rules->mode != RECORDER_RECORDS)
		return;
	if (have_risen)
		output_settle(recording->output, 0);
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++)
		store_relaxed(&header->saved_counters[counter], reader->counters[counter]);
	store_relaxed(&header->saved_at, recording->timebase.now);
}

static void read_counters(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	bool has_lost = false;
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++) {
		uint64_t rise =
			counter_rise(&reader->counters[counter],
				     load_relaxed(&reader->buffer.header->counters[counter]));
		if (counter == COUNTER_TRUNCATED) {
			output_count_truncated(recording->output, rise);
		} else if (counter == COUNTER_UNBINNED) {
			output_count_unbinned(recording->output, rise);
		} else {
			recording_lose(recording, reader->uid, counter_causes[counter], rise);
			has_lost |= rise != 0;
		}
	}
	save_counters(reader, has_lost);
}

static bool writer_has_died(uint64_t writer)
{
	// Of a thread in another namespace we cannot tell.
	if (writer_pid_ns(writer) != proc_namespace(0, "pid"))
		return false;
	struct proc_stat stat;
	if (syscall(SYS_tgkill, writer_pid(writer), writer_tid(writer), 0) < 0 && errno == ESRCH)
		return true;
	return proc_stat_read(writer_pid(writer), &stat) && stat.ended;
}

/* Frees the locked rings that killed writers left. Gives whether any is still held. */
static bool reclaim_rings(struct buffer_reader *reader)
{
	bool held = false;
	for (uint32_t i = 0; reader->buffer.table_size && i < reader->buffer.ring_count; i++)
		held |= atomic_load(&reader->buffer.header->rings[i].owner) != 0;
	for (uint32_t i = 0; reader->buffer.mode == BUFFER_LOCKED && !reader->buffer.table_size &&
			     i < reader->buffer.ring_count;
	     i++) {
		_Atomic uint64_t *word = &reader->buffer.header->rings[i].owner;
		uint64_t owner = atomic_load(word);
		if (owner && owner == reader->cursors[i].owner && writer_has_died(owner))
			atomic_compare_exchange_strong(word, &owner, 0);
		reader->cursors[i].owner = atomic_load(word);
		held |= reader->cursors[i].owner != 0;
	}
	return held;
}

static void check_soundness(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	if (reader->is_broken || !reader->guard.tripped)
		return;
	reader->is_broken = true;
	recording_lose(recording, reader->uid, LOSS_CORRUPT, 1);
	recording->warn(error_new("the buffers of user %u were truncated; that user's events are "
				  "no longer recorded",
				  reader->uid));
}

static bool can_drain(const struct buffer_reader *reader, uint32_t index)
{
	return reader->cursors[index].stream && !reader->recording->is_snapshot &&
	       !reader->guard.tripped;
}

void buffer_reader_list_rings(struct buffer_reader *reader, void *drain)
{
	const struct buffer *buffer = &reader->buffer;
	// Pairs with wake_if_wanted().
	if (reader->recording->wants_wake)
		atomic_store(&buffer->header->wants_wake, 1);
	// Pairs with the store that ends a writer's sequence: the records before head are whole.
	for (uint32_t i = 0; i < buffer->ring_count; i++)
		reader->cursors[i].head = load_acquire(&buffer->header->rings[i].head);
	timebase_advance(&reader->recording->timebase);
	// A thread logs its name and its mappings before its first event.
	read_log(reader, LOG_MAPPINGS);
	read_log(reader, LOG_NAMES);
	for (uint32_t i = 0; i < buffer->ring_count; i++)
		if (can_drain(reader, i))
			list_ring_cursor(reader, i, drain);
}

void buffer_reader_drain(struct buffer_reader *reader, struct drain *drain)
{
	bool takes_all = drain->is_thorough || reader->recording->rules->mode == RECORDER_NOTIFIES;
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		if (can_drain(reader, i))
			drain_ring_cursor(reader, i, drain, takes_all);
	if (takes_all)
		app_threads_complete(reader->transcoder.threads);
	output_flush_sides(reader->recording->output);
	if (drain->is_thorough) {
		memcpy(reader->logs_abandoned, reader->logs_seen, sizeof(reader->logs_abandoned));
		read_counters(reader);
		reclaim_rings(reader);
	}
	check_soundness(reader);
}

static void drain_alone(struct buffer_reader *reader)
{
	scoped(drain_destroy) struct drain drain = { reader->recording, .is_thorough = true };
	buffer_reader_list_rings(reader, &drain);
	buffer_reader_drain(reader, &drain);
}

static void copy_ring(struct buffer_reader *reader, uint32_t index, uint64_t from, uint64_t size)
{
	const struct ring_place *place = &reader->places[index];
	const struct ring *ring = &reader->buffer.header->rings[index];
	uint64_t kept_from = reader->recording->config.overwrites ? UINT64_MAX :
								    load_relaxed(&ring->tail);
	ring_copy_take(&reader->cursors[index].copy,
		       &(struct live_ring){ place->data, ring_place_size(place), place->packet_size,
					    &ring->head, NULL, kept_from },
		       from, size);
}

void buffer_reader_copy_rings(struct buffer_reader *reader, void *size)
{
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		if (reader->cursors[i].stream)
			copy_ring(reader, i, reader->cursors[i].tail, *(uint64_t *)size);
}

static void note_losses(struct buffer_reader *reader)
{
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		struct ring_cursor *cursor = &reader->cursors[i];
		if (!cursor->stream)
			continue;
		ring_cursor_note_lost(cursor, load_relaxed(&reader->buffer.header->rings[i].lost),
				      reader->recording->timebase.now);
		ctf_stream_flush(cursor->stream);
	}
}

void buffer_reader_write_copies(struct buffer_reader *reader, void *unused UNUSED)
{
	drain_alone(reader);
	app_types_load_all(&reader->transcoder.types);
	for (struct ring_cursor *cursor = reader->cursors;
	     cursor < reader->cursors + reader->buffer.ring_count; cursor++) {
		struct ring_copy *copy = &cursor->copy;
		if (reader->recording->is_snapshot && copy->start > cursor->tail &&
		    copy->start < copy->end)
			ctf_stream_begin_late(cursor->stream);
		for (uint64_t at = copy->start, end; at < copy->end && !reader->guard.tripped;
		     at = end) {
			end = ring_copy_packet_end(
				copy, at, reader->places[cursor - reader->cursors].packet_size);
			output_retry(reader->recording->output);
			app_transcode(&reader->transcoder, cursor, at,
				      copy->bytes + (at - copy->start), end - at);
		}
		if (cursor->stream)
			ctf_stream_flush(cursor->stream);
		free(copy->memory);
		*copy = (struct ring_copy){ 0 };
	}
	app_threads_complete(reader->transcoder.threads);
	note_losses(reader);
}

void buffer_reader_poll_names(struct buffer_reader *reader, void *is_active)
{
	const struct recording *recording = reader->recording;
	uint64_t sum = reader->logs_read[LOG_NAMES], now = recording->timebase.now;
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		sum += reader->cursors[i].head;
	reader->active_at = sum == reader->heads_sum ? reader->active_at : now;
	reader->heads_sum = sum;
	*(bool *)is_active |= now < reader->active_at + ACTIVE_TIME;
	struct app_threads *threads = reader->transcoder.threads;
	app_threads_poll(threads);
	// Threads keep a copy of their name for this context, and need a system call to renew it.
	if ((recording->contexts.set | rules_contexts(recording->rules)) &
	    CONTEXT_BIT(CONTEXT_PROCNAME))
		for (int slot = 0; slot < RENAME_SLOTS; slot++)
			store_relaxed(&reader->buffer.header->renamed_at[slot],
				      threads->renamed_at[slot]);
}

static void ring_writers_scan(struct ring_writers *writers, const struct ring *ring,
			      const struct ring_place *place, uint64_t from,
			      struct timebase *timebase)
{
	uint64_t head = load_acquire(&ring->head);
	timebase_advance(timebase);
	uint64_t at =
		MAX(from, ring_oldest_packet(head, ring_place_size(place), place->packet_size));
	for (uint64_t left = at < head ? MIN(head - at, ring_place_size(place)) : 0; left;) {
		uint64_t rest = MIN(place->packet_size - at % place->packet_size, left);
		struct record_header header;
		uint64_t size = record_read_header(ring_place_at(place, at), rest, &header);
		if (!size)
			size = rest;
		else if (record_type(header.tag) >= RECORD_FIRST_EVENT)
			ring_writers_add(writers, header.writer,
					 timebase_convert(timebase, header.time));
		at += size;
		left -= size;
	}
}

void buffer_reader_keep_state(struct buffer_reader *reader, void *unused UNUSED)
{
	struct recording *recording = reader->recording;
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		scoped(ring_writers_destroy) struct ring_writers users = { 0 };
		if (reader->cursors[i].stream)
			ring_writers_scan(&users, &reader->buffer.header->rings[i],
					  &reader->places[i], reader->cursors[i].tail,
					  &recording->timebase);
		state_store_keep(&recording->state, reader->transcoder.threads, &users);
	}
}

void buffer_reader_flush(struct buffer_reader *reader, void *unused UNUSED)
{
	drain_alone(reader);
	app_types_load_all(&reader->transcoder.types);
	if (!reader->recording->is_snapshot)
		note_losses(reader);
}

void buffer_reader_forget(struct buffer_reader *reader, void *unused UNUSED)
{
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		struct ring *ring = &reader->buffer.header->rings[i];
		if (reader->recording->is_snapshot) {
			release_room(reader, i, load_acquire(&ring->head));
			counter_rise(&reader->cursors[i].lost, load_relaxed(&ring->lost));
		}
		store_relaxed(&ring->saved, reader->cursors[i].tail);
		store_relaxed(&ring->saved_lost, reader->cursors[i].lost);
	}
}

void buffer_reader_measure(struct buffer_reader *reader, void *argument)
{
	struct ring_usage *usage = argument;
	usage->ring_size = MAX(usage->ring_size, reader->buffer.ring_size);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		const struct ring *ring = &reader->buffer.header->rings[i];
		if (reader->cursors[i].stream)
			ring_usage_add(usage, load_relaxed(&ring->head) - reader->cursors[i].tail,
				       ring_place_size(&reader->places[i]),
				       reader->places[i].packet_size, load_relaxed(&ring->lost));
	}
}

static bool await_quiet(struct buffer_reader *reader)
{
	for (int tries = 0; tries < 100; tries++) {
		if (!reclaim_rings(reader) && !atomic_load(&reader->buffer.header->busy))
			return true;
		usleep(1000);
	}
	return false;
}

void buffer_reader_recover(struct buffer_reader *reader, void *written)
{
	await_quiet(reader);
	reader->logs_abandoned[LOG_NAMES] = UINT64_MAX;
	timebase_advance(&reader->recording->timebase);
	reader->recording->counted_at = MIN(load_relaxed(&reader->buffer.header->saved_at),
					    reader->recording->timebase.now);
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++)
		reader->counters[counter] =
			load_relaxed(&reader->buffer.header->saved_counters[counter]);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		struct ring_cursor *cursor = &reader->cursors[i];
		if (!cursor->stream)
			continue;
		const struct ctf_trailer *last = map_get(written, cursor->stream->trailer.ring);
		const struct ring *ring = &reader->buffer.header->rings[i];
		uint64_t from = MAX(load_relaxed(&ring->saved), last ? last->position : 0);
		copy_ring(reader, i, from, UINT64_MAX);
		cursor->lost = MAX(load_relaxed(&ring->saved_lost), last ? last->lost : 0);
		// The recorder had taken these, and writers have used their room since.
		if (cursor->copy.start > from && !reader->recording->config.overwrites)
			ctf_stream_lose(cursor->stream, LOSS_KILLED, 1, 0);
		ctf_stream_flush(cursor->stream);
	}
	buffer_reader_write_copies(reader, NULL);
}

void buffer_reader_read_counts(struct buffer_reader *reader, void *visitor)
{
	const struct recording *recording = reader->recording;
	((struct count_visitor *)visitor)->user = reader->uid;
	buffer_read_counts(&reader->buffer, &recording->desc.geometry, &reader->transcoder.types,
			   &recording->rules->counting, visitor);
}

void buffer_reader_close(struct buffer_reader *reader)
{
	// These pair with attachment_hold() and ring_step(), which announce themselves and then
	// look.
	atomic_store(&reader->buffer.header->closed, 1);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		atomic_store(&reader->buffer.header->rings[i].closed, 1);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		release_room(reader, i, reader->cursors[i].tail);
}

void buffer_reader_finish(struct buffer_reader *reader, bool cpus_visited)
{
	const struct buffer *buffer = &reader->buffer;
	bool quiet = await_quiet(reader);
	reader->logs_abandoned[LOG_NAMES] = UINT64_MAX;
	buffer_reader_flush(reader, NULL);
	// Applications keep their mappings for life. Touching a hole could raise SIGBUS in one.
	if (!quiet || !cpus_visited)
		return;
	// If we were killed before the events are on the disk, a recovery would need this memory.
	output_settle(reader->recording->output, 0);
	buffer_reader_forget(reader, NULL);
	fallocate(reader->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  (off_t)buffer->header_size, (off_t)(buffer->size - buffer->header_size));
}

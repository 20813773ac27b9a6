#include "record/user/buffer_reader.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "record/common/agent_reports.h"
#include "record/common/drain_workers.h"
#include "record/user/app_ring.h"
#include "record/user/count_reader.h"
#include "runtime/shm/raw_syscalls.h"

/* For how long after its last event a buffer counts as active. */
#define ACTIVE_TIME NS_PER_S
/* How much of all the rings together, and of each at most, is prepared before the first event. */
#define PREPARED_AT_START (16 * MIB)
#define PREPARED_AT_START_PER_RING (4 * MIB)
enum { FLIGHT_PREPARED_FACTOR = 4 };

struct buffer_reader {
	struct recording *recording;
	const struct buffer_geometry *geometry;
	int fd;
	uid_t uid;
	struct buffer buffer;
	struct sigbus_guard guard;
	bool is_broken;
	bool is_idle; /* the latest listing found nothing to drain */
	struct app_ring *rings;
	uint64_t counters[BUFFER_COUNTERS]; /* the last readings of the header's counters */
	uint64_t patch_counters[PATCH_COUNTERS];
	uint64_t logs_read[BUFFER_LOGS]; /* the index of the next entry to read */
	uint64_t logs_seen[BUFFER_LOGS]; /* how many entries had been begun at the last read */
	/* Unfinished entries before this index are given up. It moves at each thorough drain. */
	uint64_t logs_abandoned[BUFFER_LOGS];
	uint64_t heads_sum; /* the sum of the rings' heads at the last poll of names */
	uint64_t active_at; /* when that sum last changed */
	struct app_transcoder transcoder;
};

static const enum loss counter_causes[] = {
	[COUNTER_NO_RING] = LOSS_NO_BUFFER,
	[COUNTER_REGISTRY_FULL] = LOSS_REGISTRY_FULL,
	[COUNTER_TOO_LARGE] = LOSS_TOO_LARGE,
	[COUNTER_BUSY] = LOSS_BUSY,
};

/* A report must be taken only once, so one that `is_read_again` waits until then. */
static void take_report(const struct buffer_reader *reader, bool is_read_again,
			const struct mapping_entry *entry)
{
	if (reader->recording->agent_reports && !is_read_again)
		agent_reports_add(reader->recording->agent_reports, entry);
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
		// An unfinished entry is read again next time. The entries after it are taken now,
		// since their threads' events cannot wait, and taking one twice is harmless.
		awaits |= !whole && index >= reader->logs_abandoned[log];
		if (whole && log == LOG_MAPPINGS && !entry.mapping.end)
			take_report(reader, awaits, &entry.mapping);
		else if (whole && log == LOG_MAPPINGS)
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

static void init_transcoder(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	struct app_transcoder *transcoder = &reader->transcoder;
	transcoder->types.recording = recording;
	transcoder->types.is_counting = reader->buffer.table_size;
	transcoder->types.registry = reader->buffer.registry;
	transcoder->types.writer = output_writer(recording->output, reader->uid);
	transcoder->types.class = recording_class(recording, reader->uid);
	transcoder->symbolizer = reader->buffer.has_stacks ? &recording->state.symbolizer : NULL;
	transcoder->uid = reader->uid;
	transcoder->threads =
		state_store_add_threads(&recording->state, reader->uid, read_name_log, reader);
	app_transcoder_set_contexts(transcoder, &recording->contexts);
	transcoder->is_locked = reader->buffer.mode == BUFFER_LOCKED;
}

static void open_rings(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	const struct buffer *buffer = &reader->buffer;
	scoped_free struct ring_view *places = xcalloc(buffer->ring_count, sizeof(*places));
	buffer_locate_rings(buffer, reader->geometry->cpus, places);
	bool is_per_cpu = buffer->mode == BUFFER_RSEQ;
	scoped_free char *set = recording_name_streams(recording, reader->uid, is_per_cpu);
	reader->rings = xcalloc(buffer->ring_count, sizeof(*reader->rings));
	for (uint32_t i = 0; i < buffer->ring_count; i++) {
		reader->rings[i] = (struct app_ring){ .recording = recording,
						      .shared = &buffer->header->rings[i],
						      .place = places[i],
						      .guard = &reader->guard,
						      .transcoder = &reader->transcoder };
		if (buffer->table_size || !buffer_has_ring(buffer, reader->geometry->cpus, i))
			continue;
		uint32_t cpu = is_per_cpu ? i : 0;
		struct ctf_stream *stream =
			recording_add_stream(recording, reader->uid, set, i, cpu);
		// By this id, recovery matches the packets in a trace with the ring.
		stream->trailer.ring = recording->config.id ^
				       ((uint64_t)reader->uid << 32 | buffer->mode << 16 | i);
		app_ring_open(&reader->rings[i], stream, cpu);
		app_ring_prepare(&reader->rings[i], MIN(PREPARED_AT_START / buffer->ring_count,
							PREPARED_AT_START_PER_RING));
	}
}

/* Has the kernel zero the pages that a first event touches, so that no application has to. */
static void prepare_first_pages(const struct buffer *buffer)
{
	sys_advise(buffer->header, buffer->header_size + sizeof(buffer->registry->slots) + 1,
		   MADV_POPULATE_READ);
	sys_advise(buffer->logs[LOG_NAMES], 1, MADV_POPULATE_READ);
}

struct error *buffer_reader_create(struct recording *recording,
				   const struct buffer_geometry *geometry, int fd, uid_t uid,
				   enum buffer_mode mode, struct buffer_reader **ret)
{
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
	reader->geometry = geometry;
	reader->active_at = recording->timebase.now;
	sigbus_guard_add(&reader->guard, buffer.header, buffer.size);
	prepare_first_pages(&buffer);
	init_transcoder(reader);
	open_rings(reader);
	// The workers must be lent the new rings too.
	drain_workers_recall(recording->workers);
	return NULL;
}

void buffer_reader_destroy(struct buffer_reader *reader)
{
	drain_workers_recall(reader->recording->workers);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		thread_notes_clear(&reader->rings[i].cursor.notes);
	app_transcoder_destroy(&reader->transcoder);
	state_store_remove_threads(&reader->recording->state, reader->transcoder.threads);
	sigbus_guard_remove(&reader->guard);
	close(reader->fd);
	free(reader->rings);
	free(reader);
}

bool buffer_reader_is_removed(const struct buffer_reader *reader)
{
	struct stat info;
	return fstat(reader->fd, &info) == 0 && !info.st_nlink;
}

bool buffer_reader_may_be_mapped(const struct buffer_reader *reader)
{
	// Only a file's sole holder gets this lease. Breaking it sends SIGURG, which does nothing.
	bool is_sole = fcntl(reader->fd, F_SETSIG, SIGURG) == 0 &&
		       fcntl(reader->fd, F_SETLEASE, F_WRLCK) == 0;
	if (is_sole)
		fcntl(reader->fd, F_SETLEASE, F_UNLCK);
	return !is_sole;
}

/* Notes in the buffer which losses the trace has, so that a recovery does not count them again. */
static void save_counters(struct buffer_reader *reader, bool have_risen)
{
	struct recording *recording = reader->recording;
	struct buffer_header *header = reader->buffer.header;
	if (recording->is_snapshot || recording->rules->mode != RECORDER_RECORDS)
		return;
	if (have_risen)
		output_flush(recording->output, 0);
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++)
		store_relaxed(&header->saved_counters[counter], reader->counters[counter]);
	store_relaxed(&header->saved_at, recording->timebase.now);
}

static void read_patch_counters(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	for (int report = 0; report < PATCH_REPORTS && recording->agent_reports; report++) {
		uint64_t rise =
			counter_rise(&reader->patch_counters[report],
				     load_relaxed(&reader->buffer.header->patch_counters[report]));
		recording->agent_reports->counts[report] += rise;
		if (report == REPORT_UNREADABLE || report == REPORT_NO_STATE)
			recording_lose(recording, reader->uid,
				       report == REPORT_NO_STATE ? LOSS_NO_STATE : LOSS_UNREADABLE,
				       rise);
	}
}

static void read_counters(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	read_patch_counters(reader);
	bool has_lost = false;
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++) {
		uint64_t rise =
			counter_rise(&reader->counters[counter],
				     load_relaxed(&reader->buffer.header->counters[counter]));
		if (counter == COUNTER_TRUNCATED) {
			output_counters(recording->output)->truncated += rise;
		} else if (counter == COUNTER_UNBINNED) {
			output_counters(recording->output)->unbinned += rise;
		} else {
			recording_lose(recording, reader->uid, counter_causes[counter], rise);
			has_lost |= rise != 0;
		}
	}
	save_counters(reader, has_lost);
}

/* Unlocks the rings that killed writers have left locked. Returns whether any is still in use. */
static bool reclaim_rings(struct buffer_reader *reader)
{
	bool is_held = false;
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		if (reader->buffer.table_size)
			is_held |= atomic_load(&reader->rings[i].shared->owner) != 0;
		else if (reader->buffer.mode == BUFFER_LOCKED)
			is_held |= app_ring_reclaim(&reader->rings[i]);
	}
	return is_held;
}

static void check_truncation(struct buffer_reader *reader)
{
	struct recording *recording = reader->recording;
	if (reader->is_broken || !reader->guard.tripped)
		return;
	reader->is_broken = true;
	recording_lose(recording, reader->uid, LOSS_CORRUPT, 1);
	recording->warn(error_new(
		"the buffers of user %u were truncated; that user's events are no longer recorded",
		reader->uid));
}

void buffer_reader_collect_rings(struct buffer_reader *reader, struct ring_list *rings)
{
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		if (reader->rings[i].cursor.stream)
			*array_push(rings->items, rings->count) = &reader->rings[i].cursor;
}

static bool can_drain(const struct buffer_reader *reader, uint32_t index)
{
	return reader->rings[index].cursor.stream && !reader->recording->is_snapshot &&
	       !reader->guard.tripped;
}

static bool has_news(const struct buffer_reader *reader)
{
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++) {
		const struct ring_cursor *cursor = &reader->rings[i].cursor;
		if (cursor->head != cursor->tail || cursor->needs_main_thread)
			return true;
	}
	for (int log = 0; log < BUFFER_LOGS; log++)
		if (load_relaxed(&reader->buffer.header->logged[log]) != reader->logs_read[log])
			return true;
	return false;
}

void buffer_reader_list_rings(struct buffer_reader *reader, struct drain *drain)
{
	const struct buffer *buffer = &reader->buffer;
	// Pairs with wake_if_wanted().
	if (reader->recording->wants_wake && !atomic_load(&buffer->header->wants_wake))
		atomic_store(&buffer->header->wants_wake, 1);
	// Pairs with the store that ends a writer's sequence: the records before head are whole.
	for (uint32_t i = 0; i < buffer->ring_count; i++)
		reader->rings[i].cursor.head = load_acquire(&buffer->header->rings[i].head);
	reader->is_idle = !drain->is_thorough && !has_news(reader);
	if (reader->is_idle)
		return;
	timebase_advance(&reader->recording->timebase);
	// A thread logs its name and its mappings before its first event.
	read_log(reader, LOG_MAPPINGS);
	read_log(reader, LOG_NAMES);
	for (uint32_t i = 0; i < buffer->ring_count; i++) {
		struct app_ring *ring = &reader->rings[i];
		if (can_drain(reader, i))
			app_ring_list(ring, drain);
		// The writers of a flight recorder never wake it, so it cannot keep just ahead of
		// them.
		else if (ring->cursor.stream && reader->recording->is_snapshot)
			app_ring_prepare(ring, FLIGHT_PREPARED_FACTOR * ring->cursor.head);
	}
}

void buffer_reader_drain(struct buffer_reader *reader, struct drain *drain)
{
	if (reader->is_idle)
		return;
	bool takes_all = drain->is_thorough || reader->recording->rules->mode == RECORDER_NOTIFIES;
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		if (can_drain(reader, i))
			drain_ring(drain, &reader->rings[i].cursor, takes_all);
	if (takes_all)
		app_threads_complete(reader->transcoder.threads);
	// The names must not wait for other buffers. If we are killed, a recovery adds none for the
	// events that are already in the trace.
	output_flush_sidecars(reader->recording->output);
	if (drain->is_thorough) {
		memcpy(reader->logs_abandoned, reader->logs_seen, sizeof(reader->logs_abandoned));
		read_counters(reader);
		reclaim_rings(reader);
	}
	check_truncation(reader);
}

/* Does a thorough drain of this buffer alone, and adds all its registered types to the trace. */
static void drain_alone(struct buffer_reader *reader)
{
	drain_workers_recall(reader->recording->workers);
	scoped(drain_destroy) struct drain drain = { reader->recording, .is_thorough = true };
	buffer_reader_list_rings(reader, &drain);
	buffer_reader_drain(reader, &drain);
	app_types_load_all(&reader->transcoder.types);
}

static void note_losses(struct buffer_reader *reader)
{
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		if (reader->rings[i].cursor.stream)
			app_ring_note_losses(&reader->rings[i]);
}

void buffer_reader_flush(struct buffer_reader *reader)
{
	drain_alone(reader);
	if (!reader->recording->is_snapshot)
		note_losses(reader);
}

void buffer_reader_write_copies(struct buffer_reader *reader)
{
	// In a flight recorder, this leaves the rings alone, and reads only the logs and counters.
	drain_alone(reader);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		if (reader->rings[i].cursor.stream)
			ring_cursor_write_copy(&reader->rings[i].cursor, reader->recording);
	app_threads_complete(reader->transcoder.threads);
	note_losses(reader);
}

void buffer_reader_read_names(struct buffer_reader *reader)
{
	read_log(reader, LOG_NAMES);
}

bool buffer_reader_poll_names(struct buffer_reader *reader)
{
	const struct recording *recording = reader->recording;
	uint64_t sum = reader->logs_read[LOG_NAMES], now = recording->timebase.now;
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		sum += load_relaxed(&reader->rings[i].shared->head);
	reader->active_at = sum == reader->heads_sum ? reader->active_at : now;
	reader->heads_sum = sum;
	struct app_threads *threads = reader->transcoder.threads;
	app_threads_poll(threads);
	// Threads keep a copy of their name for the procname context. Renewing that takes a system
	// call, so they do it only when told of a new name.
	if ((recording->contexts.set | rules_used_contexts(recording->rules)) &
	    CONTEXT_BIT(CONTEXT_PROCNAME))
		for (int slot = 0; slot < RENAME_SLOTS; slot++)
			store_relaxed(&reader->buffer.header->renamed_at[slot],
				      threads->renamed_at[slot]);
	return now < reader->active_at + ACTIVE_TIME;
}

void buffer_reader_read_counts(struct buffer_reader *reader, struct count_visitor *visitor)
{
	visitor->user = reader->uid;
	buffer_read_counts(&reader->buffer, reader->geometry, &reader->transcoder.types,
			   &reader->recording->rules->counting, visitor);
}

void buffer_reader_close(struct buffer_reader *reader)
{
	drain_workers_recall(reader->recording->workers);
	// These pair with attachment_hold() and ring_step(), in which a writer announces itself
	// and then checks whether the buffer is closed.
	atomic_store(&reader->buffer.header->closed, 1);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		atomic_store(&reader->rings[i].shared->closed, 1);
	for (uint32_t i = 0; i < reader->buffer.ring_count; i++)
		app_ring_release(&reader->rings[i], reader->rings[i].cursor.tail);
}

/* Waits briefly until no writer holds a ring or is counted as busy. Returns false if one stays. */
static bool await_quiet(struct buffer_reader *reader)
{
	for (int tries = 0; tries < 100; tries++) {
		if (!reclaim_rings(reader) && !atomic_load(&reader->buffer.header->busy))
			return true;
		usleep(1000);
	}
	return false;
}

void buffer_reader_recover(struct buffer_reader *reader, const struct map *written)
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
		struct app_ring *ring = &reader->rings[i];
		if (ring->cursor.stream)
			app_ring_recover(ring, map_get(written, ring->cursor.stream->trailer.ring));
	}
	buffer_reader_write_copies(reader);
}

void buffer_reader_finish(struct buffer_reader *reader, bool has_awaited_writers)
{
	const struct buffer *buffer = &reader->buffer;
	bool is_quiet = await_quiet(reader);
	reader->logs_abandoned[LOG_NAMES] = reader->logs_abandoned[LOG_MAPPINGS] = UINT64_MAX;
	buffer_reader_flush(reader);
	// Applications keep the buffer mapped for life, and touching a hole could raise SIGBUS in
	// one. So the memory is freed only if no writer can still be in it.
	if (!is_quiet || !has_awaited_writers)
		return;
	// If we were killed before the events are on the disk, a recovery would need this memory.
	output_flush(reader->recording->output, 0);
	for (uint32_t i = 0; i < buffer->ring_count; i++)
		app_ring_clear(&reader->rings[i].cursor);
	fallocate(reader->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  (off_t)buffer->header_size, (off_t)(buffer->size - buffer->header_size));
}

#include "record/user/buffer_reader.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/map.h"
#include "record/common/ring_writers.h"
#include "record/user/count_reader.h"
#include "record/user/sigbus_guard.h"
#include "record/user/transcode.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"

/* For how long after its last event a buffer counts as active. */
#define ACTIVE_TIME NS_PER_S

struct inlet {
	struct recording *recording;
	int fd;
	uid_t uid;
	struct buffer buffer;
	struct guard guard;
	bool is_broken;
	struct lane *lanes;
	struct ring_place *places;
	uint64_t counters[BUFFER_COUNTERS];
	uint64_t logs_read[BUFFER_LOGS];
	uint64_t logs_seen[BUFFER_LOGS];   /* how many had been logged at the last look */
	uint64_t logs_before[BUFFER_LOGS]; /* how many had been logged at the last thorough drain */
	uint64_t heads_sum;		   /* at the last poll of names */
	uint64_t active_at;
	struct transcoder transcoder;
};

static const enum loss counter_causes[] = {
	[COUNTER_NO_RING] = LOSS_NO_BUFFER,
	[COUNTER_CATALOG_FULL] = LOSS_CATALOG_FULL,
	[COUNTER_TOO_LARGE] = LOSS_TOO_LARGE,
	[COUNTER_BUSY] = LOSS_BUSY,
};

struct error *inlet_create(struct recording *recording, int fd, uid_t uid, enum buffer_mode mode,
			   struct inlet **ret)
{
	const struct geometry *geometry = &recording->posting.geometry;
	struct buffer buffer;
	buffer_measure(&buffer, geometry, mode);
	int result = buffer_map(&buffer, fd);
	if (result < 0) {
		close(fd);
		return error_os(-result, "cannot map the buffers of user %u", uid);
	}

	struct inlet *inlet = *ret = xcalloc(1, sizeof(*inlet));
	inlet->recording = recording;
	inlet->fd = fd;
	inlet->uid = uid;
	inlet->buffer = buffer;
	inlet->places = xcalloc(buffer.ring_count, sizeof(*inlet->places));
	buffer_place_rings(&buffer, geometry->cpus, inlet->places);
	guard_add(&inlet->guard, buffer.header, buffer.size);
	struct transcoder *transcoder = &inlet->transcoder;
	transcoder->types.recording = recording;
	transcoder->types.counts = buffer.table_size;
	transcoder->types.catalog = buffer.catalog;
	transcoder->types.writer = output_writer(recording->output, uid);
	transcoder->types.class = recording_class(recording, uid);
	transcoder->timebase = &recording->timebase;
	transcoder->namer = buffer.has_stacks ? &recording->namer : NULL;
	transcoder->uid = uid;
	transcoder->threads =
		(struct thread_store){ &recording->namer, &recording->timebase, .uid = uid };
	inlet->active_at = recording->timebase.now;
	transcoder_set_contexts(transcoder, &recording->contexts);
	transcoder->is_locked = mode == BUFFER_LOCKED;

	scoped_free char *set = recording_name_streams(recording, uid, mode == BUFFER_RSEQ);
	inlet->lanes = xcalloc(buffer.ring_count, sizeof(*inlet->lanes));
	for (uint32_t ring = 0; ring < buffer.ring_count; ring++) {
		if (buffer.table_size || !buffer_has_ring(&buffer, geometry->cpus, ring))
			continue;
		struct lane *lane = &inlet->lanes[ring];
		lane->cpu = mode == BUFFER_RSEQ ? ring : 0;
		lane->stream = recording_add_stream(recording, uid, set, ring, lane->cpu);
		lane->stream->trailer.ring = recording->config.id ^
					     ((uint64_t)uid << 32 | mode << 16 | ring);
	}
	return NULL;
}

void inlet_destroy(struct inlet *inlet)
{
	app_types_destroy(&inlet->transcoder.types);
	thread_store_destroy(&inlet->transcoder.threads);
	guard_remove(&inlet->guard);
	close(inlet->fd);
	free(inlet->lanes);
	free(inlet->places);
	free(inlet);
}

bool inlet_is_removed(const struct inlet *inlet)
{
	struct stat info;
	return fstat(inlet->fd, &info) == 0 && !info.st_nlink;
}

void inlet_note_use(struct inlet *inlet, void *is_used)
{
	// Only a file's sole holder gets this lease. Its signal is one that does nothing.
	bool is_sole = fcntl(inlet->fd, F_SETSIG, SIGURG) == 0 &&
		       fcntl(inlet->fd, F_SETLEASE, F_WRLCK) == 0;
	if (is_sole)
		fcntl(inlet->fd, F_SETLEASE, F_UNLCK);
	*(bool *)is_used |= !is_sole;
}

static void release_room(struct inlet *inlet, uint32_t index, uint64_t tail)
{
	struct ring *ring = &inlet->buffer.header->rings[index];
	inlet->lanes[index].tail = tail;
	// Pairs with the acquire in ring_step(): we have finished reading these bytes.
	store_release(&ring->tail, tail);
	if (inlet->recording->config.blocks)
		sys_futex_wake((const void *)&ring->tail);
}

/* Returns how many bytes of the ring's next packet this drain can read. */
static uint64_t measure_packet(const struct inlet *inlet, uint32_t index)
{
	const struct lane *lane = &inlet->lanes[index];
	uint64_t packet_size = inlet->places[index].packet_size;
	return MIN(packet_size - lane->tail % packet_size, lane->head - lane->tail);
}

static struct ring_slice find_slice(void *argument, uint32_t index, uint64_t size, uint64_t until)
{
	struct inlet *inlet = argument;
	const char *records = ring_place_at(&inlet->places[index], inlet->lanes[index].tail);
	uint64_t available = measure_packet(inlet, index);
	struct ring_slice slice = { 0 };
	while (slice.size < MIN(size, available)) {
		struct record_header header;
		uint64_t whole =
			record_read_header(records + slice.size, available - slice.size, &header);
		// transcode() counts the rest of the packet as corrupt.
		if (!whole)
			return (struct ring_slice){ available, slice.time };
		uint64_t time = timebase_convert(&inlet->recording->timebase, header.time);
		if (time > until)
			break;
		slice = (struct ring_slice){ slice.size + whole, time };
	}
	return slice;
}

static bool take_records(void *argument, uint32_t index, uint64_t size)
{
	struct inlet *inlet = argument;
	if (inlet->guard.tripped)
		return false;
	struct lane *lane = &inlet->lanes[index];
	uint64_t start = lane->tail;
	memcpy(inlet->recording->packet, ring_place_at(&inlet->places[index], start), size);
	release_room(inlet, index, start + size);
	transcode(&inlet->transcoder, lane, start, inlet->recording->packet, size);
	return true;
}

static const struct ring_reader ring_reader = { find_slice, take_records };

static void list_lane(struct inlet *inlet, uint32_t index, struct drain *drain)
{
	struct lane *lane = &inlet->lanes[index];
	if (lane->head - lane->tail > ring_place_size(&inlet->places[index])) {
		ctf_stream_lose(lane->stream, LOSS_CORRUPT, 1, 0);
		ctf_stream_flush(lane->stream);
		release_room(inlet, index, lane->head);
	}
	struct waiting_ring waiting = { &ring_reader, inlet, index, .stream = lane->stream };
	drain_add_ring(drain, waiting, lane->head - lane->tail);
}

static void drain_lane(struct inlet *inlet, uint32_t index, struct drain *drain, bool takes_all)
{
	struct lane *lane = &inlet->lanes[index];
	uint64_t packet_size = inlet->places[index].packet_size;
	uint64_t left_over = takes_all ? 0 : lane->head % packet_size;
	while (lane->head - lane->tail > left_over) {
		drain_mind_size(drain);
		if (!take_records(inlet, index, measure_packet(inlet, index)))
			break;
	}
	ctf_stream_flush(lane->stream);
}

static void read_log(struct inlet *inlet, enum buffer_log log)
{
	uint64_t *read = &inlet->logs_read[log];
	uint64_t logged =
		inlet->buffer.logs[log] ? load_relaxed(&inlet->buffer.header->logged[log]) : 0;
	if (logged - *read > LOG_LENGTH)
		*read = logged - MIN(logged, LOG_LENGTH);
	bool awaits = false;
	for (uint64_t index = *read; index != logged; index++) {
		log_serial *serial = buffer_log_entry(&inlet->buffer, log, index);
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
		awaits |= !whole && index >= inlet->logs_before[log];
		if (whole && log == LOG_MAPPINGS)
			atlas_tell(&inlet->recording->namer.atlas, inlet->uid, &entry.mapping);
		else if (whole)
			transcoder_take_name(&inlet->transcoder, &entry.name);
		*read += !awaits;
	}
	inlet->logs_seen[log] = logged;
	if (log == LOG_NAMES)
		store_relaxed(&inlet->buffer.header->names_read, *read);
}

/* For a recovery, which must not count again what the trace has. */
static void save_counters(struct inlet *inlet, bool have_risen)
{
	struct recording *recording = inlet->recording;
	struct buffer_header *header = inlet->buffer.header;
	if (recording->is_kept || recording->rules->action != ACTION_RECORD)
		return;
	if (have_risen)
		output_settle(recording->output, 0);
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++)
		store_relaxed(&header->saved_counters[counter], inlet->counters[counter]);
	store_relaxed(&header->saved_at, recording->timebase.now);
}

static void read_counters(struct inlet *inlet)
{
	struct recording *recording = inlet->recording;
	bool has_lost = false;
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++) {
		uint64_t rise =
			counter_rise(&inlet->counters[counter],
				     load_relaxed(&inlet->buffer.header->counters[counter]));
		if (counter == COUNTER_CUT) {
			output_count_cut(recording->output, rise);
		} else if (counter == COUNTER_UNBINNED) {
			output_count_unbinned(recording->output, rise);
		} else {
			recording_lose(recording, inlet->uid, counter_causes[counter], rise);
			has_lost |= rise != 0;
		}
	}
	save_counters(inlet, has_lost);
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
static bool reclaim_rings(struct inlet *inlet)
{
	bool held = false;
	for (uint32_t i = 0; inlet->buffer.table_size && i < inlet->buffer.ring_count; i++)
		held |= atomic_load(&inlet->buffer.header->rings[i].owner) != 0;
	for (uint32_t i = 0; inlet->buffer.mode == BUFFER_LOCKED && !inlet->buffer.table_size &&
			     i < inlet->buffer.ring_count;
	     i++) {
		_Atomic uint64_t *word = &inlet->buffer.header->rings[i].owner;
		uint64_t owner = atomic_load(word);
		if (owner && owner == inlet->lanes[i].owner && writer_has_died(owner))
			atomic_compare_exchange_strong(word, &owner, 0);
		inlet->lanes[i].owner = atomic_load(word);
		held |= inlet->lanes[i].owner != 0;
	}
	return held;
}

static void check_soundness(struct inlet *inlet)
{
	struct recording *recording = inlet->recording;
	if (inlet->is_broken || !inlet->guard.tripped)
		return;
	inlet->is_broken = true;
	recording_lose(recording, inlet->uid, LOSS_CORRUPT, 1);
	recording->warn(error_new("the buffers of user %u were truncated; that user's events are "
				  "no longer recorded",
				  inlet->uid));
}

static bool can_drain(const struct inlet *inlet, uint32_t index)
{
	return inlet->lanes[index].stream && !inlet->recording->is_kept && !inlet->guard.tripped;
}

void inlet_list_rings(struct inlet *inlet, void *drain)
{
	const struct buffer *buffer = &inlet->buffer;
	// Pairs with wake_if_wanted().
	if (inlet->recording->wants_wake)
		atomic_store(&buffer->header->wants_wake, 1);
	// Pairs with the store that ends a writer's sequence: the records before head are whole.
	for (uint32_t i = 0; i < buffer->ring_count; i++)
		inlet->lanes[i].head = load_acquire(&buffer->header->rings[i].head);
	timebase_advance(&inlet->recording->timebase);
	// A thread logs its name and its mappings before its first event.
	read_log(inlet, LOG_MAPPINGS);
	read_log(inlet, LOG_NAMES);
	for (uint32_t i = 0; i < buffer->ring_count; i++)
		if (can_drain(inlet, i))
			list_lane(inlet, i, drain);
}

void inlet_drain(struct inlet *inlet, struct drain *drain)
{
	bool takes_all = drain->is_thorough || inlet->recording->rules->action == ACTION_NOTIFY;
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++)
		if (can_drain(inlet, i))
			drain_lane(inlet, i, drain, takes_all);
	if (takes_all)
		thread_store_complete(&inlet->transcoder.threads);
	output_flush_sides(inlet->recording->output);
	if (drain->is_thorough) {
		memcpy(inlet->logs_before, inlet->logs_seen, sizeof(inlet->logs_before));
		read_counters(inlet);
		reclaim_rings(inlet);
	}
	check_soundness(inlet);
}

static void drain_alone(struct inlet *inlet)
{
	scoped(drain_destroy) struct drain drain = { inlet->recording, .is_thorough = true };
	inlet_list_rings(inlet, &drain);
	inlet_drain(inlet, &drain);
}

static void copy_ring(struct inlet *inlet, uint32_t index, uint64_t from, uint64_t size)
{
	const struct ring_place *place = &inlet->places[index];
	const struct ring *ring = &inlet->buffer.header->rings[index];
	uint64_t kept_from = inlet->recording->config.overwrites ? UINT64_MAX :
								   load_relaxed(&ring->tail);
	ring_copy_take(&inlet->lanes[index].copy,
		       &(struct live_ring){ place->data, ring_place_size(place), place->packet_size,
					    &ring->head, NULL, kept_from },
		       from, size);
}

void inlet_copy_rings(struct inlet *inlet, void *size)
{
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++)
		if (inlet->lanes[i].stream)
			copy_ring(inlet, i, inlet->lanes[i].tail, *(uint64_t *)size);
}

static void note_losses(struct inlet *inlet)
{
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++) {
		struct lane *lane = &inlet->lanes[i];
		if (!lane->stream)
			continue;
		lane_note_lost(lane, load_relaxed(&inlet->buffer.header->rings[i].lost),
			       inlet->recording->timebase.now);
		ctf_stream_flush(lane->stream);
	}
}

void inlet_write_copies(struct inlet *inlet, void *unused UNUSED)
{
	drain_alone(inlet);
	app_types_load_all(&inlet->transcoder.types);
	for (struct lane *lane = inlet->lanes; lane < inlet->lanes + inlet->buffer.ring_count;
	     lane++) {
		struct ring_copy *copy = &lane->copy;
		if (inlet->recording->is_kept && copy->start > lane->tail &&
		    copy->start < copy->end)
			ctf_stream_begin_late(lane->stream);
		for (uint64_t at = copy->start, end; at < copy->end && !inlet->guard.tripped;
		     at = end) {
			end = ring_copy_packet_end(copy, at,
						   inlet->places[lane - inlet->lanes].packet_size);
			output_retry(inlet->recording->output);
			transcode(&inlet->transcoder, lane, at, copy->bytes + (at - copy->start),
				  end - at);
		}
		if (lane->stream)
			ctf_stream_flush(lane->stream);
		free(copy->memory);
		*copy = (struct ring_copy){ 0 };
	}
	thread_store_complete(&inlet->transcoder.threads);
	note_losses(inlet);
}

size_t inlet_sweep_threads(struct inlet *inlet, uint64_t horizon)
{
	return thread_store_sweep(&inlet->transcoder.threads, horizon);
}

void inlet_poll_names(struct inlet *inlet, void *is_active)
{
	const struct recording *recording = inlet->recording;
	uint64_t sum = inlet->logs_read[LOG_NAMES], now = recording->timebase.now;
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++)
		sum += inlet->lanes[i].head;
	inlet->active_at = sum == inlet->heads_sum ? inlet->active_at : now;
	inlet->heads_sum = sum;
	*(bool *)is_active |= now < inlet->active_at + ACTIVE_TIME;
	struct thread_store *threads = &inlet->transcoder.threads;
	thread_store_poll(threads);
	// Threads keep a copy of their name for this context, and need a system call to renew it.
	if ((recording->contexts.set | rules_contexts(recording->rules)) &
	    CONTEXT_BIT(CONTEXT_PROCNAME))
		for (int slot = 0; slot < RENAME_SLOTS; slot++)
			store_relaxed(&inlet->buffer.header->renamed_at[slot],
				      threads->renamed_at[slot]);
}

size_t inlet_find_ended(struct inlet *inlet, bool checks_zombies)
{
	// First the log, since a thread of a new container may have the ids of one that has ended.
	read_log(inlet, LOG_NAMES);
	return thread_store_find_ended(&inlet->transcoder.threads, checks_zombies);
}

void inlet_note_ended(struct inlet *inlet, void *unused UNUSED)
{
	inlet_find_ended(inlet, true);
}

void inlet_keep_state(struct inlet *inlet, void *unused UNUSED)
{
	struct recording *recording = inlet->recording;
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++) {
		scoped(ring_users_destroy) struct ring_users users = { 0 };
		if (inlet->lanes[i].stream)
			ring_users_scan(&users, &inlet->buffer.header->rings[i], &inlet->places[i],
					inlet->lanes[i].tail, &recording->timebase);
		map_for_each (struct ring_user, user, &users.by_writer) {
			thread_store_keep(&inlet->transcoder.threads, user->writer, user->first,
					  user->last);
			atlas_keep(&recording->namer.atlas, user, inlet->uid);
		}
	}
}

void inlet_flush(struct inlet *inlet, void *unused UNUSED)
{
	drain_alone(inlet);
	app_types_load_all(&inlet->transcoder.types);
	if (!inlet->recording->is_kept)
		note_losses(inlet);
}

void inlet_forget(struct inlet *inlet, void *unused UNUSED)
{
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++) {
		struct ring *ring = &inlet->buffer.header->rings[i];
		if (inlet->recording->is_kept) {
			release_room(inlet, i, load_acquire(&ring->head));
			counter_rise(&inlet->lanes[i].lost, load_relaxed(&ring->lost));
		}
		store_relaxed(&ring->saved, inlet->lanes[i].tail);
		store_relaxed(&ring->saved_lost, inlet->lanes[i].lost);
	}
}

void inlet_measure(struct inlet *inlet, void *argument)
{
	struct usage_of_rings *usage = argument;
	usage->ring_size = MAX(usage->ring_size, inlet->buffer.ring_size);
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++) {
		const struct ring *ring = &inlet->buffer.header->rings[i];
		if (inlet->lanes[i].stream)
			usage_add_ring(usage, load_relaxed(&ring->head) - inlet->lanes[i].tail,
				       ring_place_size(&inlet->places[i]),
				       inlet->places[i].packet_size, load_relaxed(&ring->lost));
	}
}

static bool await_quiet(struct inlet *inlet)
{
	for (int tries = 0; tries < 100; tries++) {
		if (!reclaim_rings(inlet) && !atomic_load(&inlet->buffer.header->busy))
			return true;
		usleep(1000);
	}
	return false;
}

void inlet_recover(struct inlet *inlet, void *written)
{
	await_quiet(inlet);
	inlet->logs_before[LOG_NAMES] = UINT64_MAX;
	timebase_advance(&inlet->recording->timebase);
	inlet->recording->counted_at =
		MIN(load_relaxed(&inlet->buffer.header->saved_at), inlet->recording->timebase.now);
	for (int counter = 0; counter < BUFFER_COUNTERS; counter++)
		inlet->counters[counter] =
			load_relaxed(&inlet->buffer.header->saved_counters[counter]);
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++) {
		struct lane *lane = &inlet->lanes[i];
		if (!lane->stream)
			continue;
		const struct ctf_trailer *last = map_get(written, lane->stream->trailer.ring);
		const struct ring *ring = &inlet->buffer.header->rings[i];
		uint64_t from = MAX(load_relaxed(&ring->saved), last ? last->position : 0);
		copy_ring(inlet, i, from, UINT64_MAX);
		lane->lost = MAX(load_relaxed(&ring->saved_lost), last ? last->lost : 0);
		// The recorder had taken these, and writers have used their room since.
		if (lane->copy.start > from && !inlet->recording->config.overwrites)
			ctf_stream_lose(lane->stream, LOSS_KILLED, 1, 0);
		ctf_stream_flush(lane->stream);
	}
	inlet_write_copies(inlet, NULL);
}

void inlet_read_counts(struct inlet *inlet, void *visitor)
{
	const struct recording *recording = inlet->recording;
	((struct count_visitor *)visitor)->user = inlet->uid;
	table_read(&inlet->buffer, &recording->posting.geometry, &inlet->transcoder.types,
		   &recording->rules->counting, visitor);
}

void inlet_close(struct inlet *inlet)
{
	// These pair with attachment_hold() and ring_step(), which announce themselves and then
	// look.
	atomic_store(&inlet->buffer.header->closed, 1);
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++)
		atomic_store(&inlet->buffer.header->rings[i].closed, 1);
	for (uint32_t i = 0; i < inlet->buffer.ring_count; i++)
		release_room(inlet, i, inlet->lanes[i].tail);
}

void inlet_finish(struct inlet *inlet, bool cpus_visited)
{
	const struct buffer *buffer = &inlet->buffer;
	bool quiet = await_quiet(inlet);
	inlet->logs_before[LOG_NAMES] = UINT64_MAX;
	inlet_flush(inlet, NULL);
	// Applications keep their mappings for life. Touching a hole could raise SIGBUS in one.
	if (!quiet || !cpus_visited)
		return;
	// If we were killed before the events are on the disk, a recovery would need this memory.
	output_settle(inlet->recording->output, 0);
	inlet_forget(inlet, NULL);
	fallocate(inlet->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)buffer->header_size,
		  (off_t)(buffer->size - buffer->header_size));
}

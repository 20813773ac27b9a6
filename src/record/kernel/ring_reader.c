#include "record/kernel/ring_reader.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "kernel/count_reader.h"
#include "kernel/cpu_handover.h"
#include "record/common/cpus.h"
#include "record/kernel/rings.h"
#include "record/user/transcode.h"

/* How long a ring waits for an entry's exit, which brings what the entry could not read. */
#define LATE_FIELDS_PATIENCE (5 * NS_PER_S)
#define WAKE_PER_EVENT_PATIENCE (100 * NS_PER_MS)
#define SWEEP_PERIOD (2 * NS_PER_S)
#define RETRY_PERIOD (2 * NS_PER_MS)
#define QUIET_PERIOD (10 * NS_PER_MS)

static int take_side_record(void *argument, void *data, size_t size)
{
	struct kernel_reader *reader = argument;
	// Anything shorter was only to wake us.
	if (size < offsetof(struct kernel_record, writer))
		return 0;
	struct kernel_record *copy = memcpy(xcalloc(1, size + sizeof(*copy)), data, size);
	uint64_t position = copy->time & ((UINT64_C(1) << TICKET_RING_SHIFT) - 1);
	bool is_late = position < reader->rings[copy->time >> TICKET_RING_SHIFT].tail;
	free(is_late ? copy : map_put(&reader->late_fields_by_ticket, copy->time, copy));
	return 0;
}

struct error *kernel_reader_create(struct recording *recording,
				   const struct tracer_options *options, struct kernel_reader **ret)
{
	struct kernel_reader *reader = xcalloc(1, sizeof(*reader));
	reader->recording = recording;
	recording->has_gaps |= options->catalog->misses_calls;
	struct error *err = tracer_init(&reader->tracer, options, recording->warn);
	if (!err && !(reader->side = ring_buffer__new(reader->tracer.memory.side_fd,
						      take_side_record, reader, NULL)))
		err = error_os(errno, "cannot map a BPF ring buffer");
	if (err)
		kernel_reader_destroy(reader);
	else
		*ret = reader;
	return err;
}

void kernel_reader_destroy(struct kernel_reader *reader)
{
	if (!reader)
		return;
	cpu_tour_finish(reader->cpu_tour);
	ring_buffer__free(reader->side);
	kernel_transcoder_destroy(&reader->transcoder);

	tracer_destroy(&reader->tracer);
	map_destroy(&reader->late_fields_by_ticket, free);

	free(reader->rings);
	free(reader);
}

static void open_rings(struct kernel_reader *reader)
{
	struct output *output = reader->recording->output;
	const struct kernel_memory *memory = &reader->tracer.memory;
	reader->transcoder =
		(struct kernel_transcoder){ .hooks = &reader->tracer.hooks,
					    .output = output,
					    .state = &reader->recording->state,
					    .class = recording_class(reader->recording, KERNEL_UID),
					    .contexts = reader->recording->contexts.set &
							CONTEXTS_OF_KERNEL };
	reader->rings = xcalloc(memory->ring_count, sizeof(*reader->rings));
	scoped_free char *set = recording_name_streams(reader->recording, KERNEL_UID, true);
	for (uint32_t i = 0; i < memory->ring_count; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		*ring = (struct kernel_ring){ .stream_state.cpu = memory->ring_cpus[i],
					      .area = kernel_memory_area(memory, i),
					      .index = i };
		ring->stream_state.stream = recording_add_stream(reader->recording, KERNEL_UID, set,
								 ring->stream_state.cpu,
								 ring->stream_state.cpu);
	}
}

bool kernel_reader_names_code(const struct kernel_reader *reader)
{
	const struct hooks *hooks = &reader->tracer.hooks;
	return hooks->environment.stacks & STACK_USER || hooks->has_samples ||
	       (hooks->has_user_probes && hooks->calls.fd >= 0);
}

static void follow_mappings(struct kernel_reader *reader, pid_t command, int poll_fd)
{
	const struct tracer *tracer = &reader->tracer;
	struct map threads = { 0 }, members = { 0 };
	if (command)
		map_put(&members, command, reader);
	else if (tracer->options.scope.pids->count)
		error_destroy(scope_list(&tracer->hooks.scope, &threads, &members));
	struct numbers pids = { 0 };
	for (size_t i = 0; i < members.capacity; i++)
		if (members.entries[i].value)
			*array_push(pids.items, pids.count) = members.entries[i].key;
	struct error *err = address_spaces_follow(&reader->recording->state.symbolizer.spaces,
						  tracer->options.scope.is_everyone ? NULL : &pids,
						  tracer->options.geometry.cpu_count, poll_fd);
	if (err)
		reader->recording->warn(error_advise(err, "brief processes will have no stacks or "
							  "names"));
	free(pids.items);
	map_destroy(&threads, NULL);
	map_destroy(&members, NULL);
}

static void follow_processes(struct kernel_reader *reader)
{
	uint64_t before = reader->tracer.new_processes;
	struct error *err = tracer_follow(&reader->tracer);
	if (reader->tracer.new_processes == before)
		return;

	reader->recording->has_gaps = true;
	bool *has_told = &reader->told_of_following[err != NULL];
	if (*has_told)
		error_destroy(err);
	else
		reader->recording->warn(err ? error_context(err, "a new process is not probed") :
					      error_new("with -p, a new process gets the probes in "
							"files a moment after it begins, and its "
							"calls until "
							"then are not counted; a COMMAND or "
							"--cgroup has no such gap"));
	*has_told = true;
}

/*
 * A thread that is running when tracing begins may stay on its CPU for long, and until it leaves no
 * event says that it is there. A visit to each CPU causes a real switch, as LTTng's state dump
 * does. The recorder goes on draining meanwhile.
 */
static void cause_switches(struct kernel_reader *reader)
{
	if (!reader->tracer.hooks.records_switches)
		return;
	cpu_tour_finish(reader->cpu_tour);
	reader->cpu_tour = cpu_tour_start(&reader->tracer.options.geometry, NULL, NULL);
}

struct error *kernel_reader_begin(struct kernel_reader *reader, pid_t command, int poll_fd,
				  struct scope_gate *gate)
{
	if (kernel_reader_names_code(reader))
		follow_mappings(reader, command, poll_fd);
	open_rings(reader);
	// Those from before now were of no event that was wanted.
	tracer_take_misses(&reader->tracer);
	timebase_advance(&reader->recording->timebase);
	scoped_text struct text state = { 0 };
	struct error *err = tracer_begin(&reader->tracer, command, &state, gate);
	if (!command && !reader->tracer.options.starts_paused)
		cause_switches(reader);
	// A snapshot would show it long out of date, and a background session asks for it.
	if (!err && !reader->recording->is_snapshot && !reader->recording->is_shared)
		kernel_reader_write_state(reader, &reader->rings->stream_state, &state,
					  reader->recording->timebase.now);
	return err;
}

void kernel_reader_write_state(struct kernel_reader *reader, struct kernel_stream *stream_state,
			       struct text *state, uint64_t time)
{
	uint64_t count = 0;
	for (size_t at = 0; at < state->length; count++) {
		struct kernel_record *record = (struct kernel_record *)(state->data + at);
		record->time = time;
		kernel_transcode(&reader->transcoder, stream_state, record, record);
		at += 8 * record->words;
	}
	if (count)
		ctf_stream_flush(stream_state->stream);
	output_count_state(reader->recording->output, count);
}

struct error *kernel_reader_dump_state(struct kernel_reader *reader)
{
	struct recording *recording = reader->recording;
	timebase_advance(&recording->timebase);
	reader->recording->state.dump.time = recording->timebase.now;
	reader->recording->state.dump.records.length = 0;
	struct error *err =
		tracer_dump_state(&reader->tracer, &reader->recording->state.dump.records);
	// In a stream of its own, since the rings may hold earlier events.
	if (reader->recording->state.dump.records.length && !reader->statedump_stream.stream) {
		scoped_free char *set = recording_name_streams(recording, KERNEL_UID, false);
		reader->statedump_stream.cpu = reader->rings->stream_state.cpu;
		reader->statedump_stream.stream = recording_add_stream(
			recording, KERNEL_UID, set, reader->statedump_stream.cpu,
			reader->statedump_stream.cpu);
	}
	if (!recording->is_snapshot)
		kernel_reader_write_state(reader, &reader->statedump_stream,
					  &reader->recording->state.dump.records,
					  reader->recording->state.dump.time);
	return err;
}

int kernel_reader_fd(const struct kernel_reader *reader)
{
	return reader->tracer.memory.side_fd;
}

void kernel_ring_write_pending(struct kernel_reader *reader, struct kernel_ring *ring,
			       const struct kernel_record *record,
			       const struct kernel_record *late_fields)
{
	if (late_fields ? late_fields->type != KERNEL_TYPE_NONE : !(record->marks & MARK_UNDECIDED))
		kernel_transcode(&reader->transcoder, &ring->stream_state, record,
				 late_fields ? late_fields : record);
	else if (!late_fields)
		ctf_stream_lose(ring->stream_state.stream, LOSS_UNREADABLE, 1, record->time);
}

/* Returns how many bytes wait in this ring, and in the others that a drain could not empty. */
static uint64_t measure_held_back(const struct kernel_reader *reader,
				  const struct kernel_ring *ring)
{
	uint64_t bytes = 0;
	for (uint32_t i = 0; i < reader->tracer.memory.ring_count; i++) {
		const struct kernel_ring *other = &reader->rings[i];
		if (other == ring || other->is_behind)
			bytes += other->area->head - other->tail;
	}
	return bytes;
}

static bool can_await_late_fields(const struct kernel_reader *reader,
				  const struct kernel_ring *ring,
				  const struct kernel_record *record)
{
	const struct recording *recording = reader->recording;
	uint64_t patience = reader->tracer.hooks.environment.wake_per_event ?
				    WAKE_PER_EVENT_PATIENCE :
				    LATE_FIELDS_PATIENCE;
	if (reader->is_impatient || reader->is_closed || recording->is_ending_chunk ||
	    recording->timebase.now >= record->time + patience)
		return false;
	// The open chunk must be able to take what is held back, whenever it ends.
	return ring->area->head - ring->tail < reader->tracer.memory.ring_size / 2 &&
	       measure_held_back(reader, ring) < output_catch_up_room(recording->output) / 2;
}

/* False if it is to wait for its amendment. */
static bool take_pending(struct kernel_reader *reader, struct kernel_ring *ring,
			 const struct kernel_record *record)
{
	uint64_t ticket = kernel_ring_ticket(ring, ring->tail);
	scoped_free struct kernel_record *late_fields =
		map_take(&reader->late_fields_by_ticket, ticket);
	if (!late_fields) {
		ring_buffer__consume(reader->side);
		late_fields = map_take(&reader->late_fields_by_ticket, ticket);
	}
	if (!late_fields && can_await_late_fields(reader, ring, record))
		return false;

	kernel_ring_write_pending(reader, ring, record, late_fields);
	return true;
}

static void note_lost(struct kernel_ring *ring, enum loss cause, uint64_t count, uint64_t time)
{
	uint64_t rise = counter_rise(&ring->lost[cause], count);
	if (rise)
		ctf_stream_lose(ring->stream_state.stream, cause, rise, time);
}

uint64_t kernel_ring_find_end(const struct kernel_memory *memory, const struct cpu_area *area,
			      uint64_t start)
{
	uint64_t size = memory->packet_size;
	// Pairs with the addition in emit_commit(). Head must be loaded after it.
	uint64_t end = start +
		       load_acquire(&area->packets[start % memory->ring_size / size].committed) -
		       start / memory->ring_size * size;
	uint64_t head = load_acquire(&area->head);
	return end == MIN(head, start + size) ? end : 0;
}

static const struct kernel_record *record_at(const struct kernel_reader *reader,
					     const struct kernel_ring *ring, uint64_t position)
{
	const char *data = (const char *)(ring->area + 1);
	return (const void *)(data + (position & (reader->tracer.memory.ring_size - 1)));
}

/* Returns how many bytes of the ring's next packet this drain can read, or 0 if a program is
 * writing there. */
static uint64_t measure_packet(const struct kernel_reader *reader, const struct kernel_ring *ring)
{
	const struct kernel_memory *memory = &reader->tracer.memory;
	uint64_t start = ring->tail - ring->tail % memory->packet_size;
	uint64_t end = kernel_ring_find_end(memory, ring->area, start);
	return end ? MIN(end, ring->head) - ring->tail : 0;
}

static struct ring_slice find_slice(void *argument, uint32_t index, uint64_t size, uint64_t until)
{
	const struct kernel_reader *reader = argument;
	const struct kernel_ring *ring = &reader->rings[index];
	uint64_t available = measure_packet(reader, ring);
	struct ring_slice slice = { 0 };
	while (slice.size < MIN(size, available)) {
		const struct kernel_record *record =
			record_at(reader, ring, ring->tail + slice.size);
		if (record->type == KERNEL_TYPE_NONE)
			return (struct ring_slice){ available, slice.time };
		if (record->time > until)
			break;
		slice = (struct ring_slice){ slice.size + 8 * record->words, record->time };
	}
	return slice;
}

static bool take_records(void *argument, uint32_t index, uint64_t size)
{
	struct kernel_reader *reader = argument;
	struct kernel_ring *ring = &reader->rings[index];
	const struct kernel_memory *memory = &reader->tracer.memory;
	uint64_t end = ring->tail + size;
	if (ring->tail % memory->packet_size == 0)
		note_lost(ring, LOSS_BUFFER_FULL,
			  ring->area->packets[ring->tail % memory->ring_size / memory->packet_size]
				  .lost,
			  record_at(reader, ring, ring->tail)->time);
	while (ring->tail < end) {
		const struct kernel_record *record = record_at(reader, ring, ring->tail);
		if (record->type == KERNEL_TYPE_NONE) {
			ring->tail = end;
			break;
		}
		if (!(record->marks & MARK_PENDING))
			kernel_transcode(&reader->transcoder, &ring->stream_state, record, record);
		else if (!take_pending(reader, ring, record))
			break;
		ring->tail += 8 * record->words;
	}
	// Programs may write here again once they see it.
	store_release(&ring->area->tail, ring->tail);
	return ring->tail >= end;
}

static const struct ring_reader ring_reader = { find_slice, take_records };

/* False if there is more, which is not yet ready. */
static bool drain_ring(struct kernel_reader *reader, struct kernel_ring *ring, struct drain *drain,
		       bool takes_all)
{
	uint64_t goal =
		ring->head - (takes_all ? 0 : ring->head % reader->tracer.memory.packet_size);
	bool ready = true;
	while (ready && ring->tail < goal) {
		drain_enforce_size_limit(drain);
		uint64_t size = measure_packet(reader, ring);
		ready = size ? take_records(reader, ring->index, size) : ring->tail >= goal;
	}
	ctf_stream_flush(ring->stream_state.stream);
	return ready;
}

static void lose(struct kernel_reader *reader, enum loss cause, uint64_t count)
{
	recording_lose(reader->recording, KERNEL_UID, cause, count);
}

static void read_counters(struct kernel_reader *reader)
{
	for (uint32_t i = 0; i < reader->tracer.memory.ring_count; i++)
		for (int cause = 0; cause < LOSS_COUNT; cause++)
			// The packets of a ring that is drained say when it was full.
			if (cause != LOSS_BUFFER_FULL || reader->recording->is_snapshot)
				lose(reader, cause,
				     counter_rise(&reader->rings[i].lost[cause],
						  reader->rings[i].area->lost[cause]));
	lose(reader, LOSS_NO_BUFFER,
	     counter_rise(&reader->without_ring, reader->tracer.memory.globals->without_ring));
	output_count_unbinned(reader->recording->output,
			      counter_rise(&reader->unbinned,
					   reader->tracer.memory.globals->unbinned));
	if (reader->is_closed)
		return;
	lose(reader, LOSS_SKIPPED, tracer_take_misses(&reader->tracer));
	if (reader->recording->timebase.now >= reader->next_sweep) {
		lose(reader, LOSS_MISSED_RETURN, tracer_sweep_calls(&reader->tracer));
		reader->next_sweep = reader->recording->timebase.now + SWEEP_PERIOD;
	}
}

void kernel_reader_list_rings(struct kernel_reader *reader, struct drain *drain)
{
	if (!reader->rings)
		return;
	ring_buffer__consume(reader->side);
	if (!reader->is_closed)
		follow_processes(reader);
	if (reader->recording->wants_wake)
		atomic_store(&reader->tracer.memory.globals->wants_wake, 1);
	for (uint32_t i = 0;
	     i < reader->tracer.memory.ring_count && !reader->recording->is_snapshot; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		ring->head = load_relaxed(&ring->area->head);
		struct waiting_ring waiting = { &ring_reader, reader, i,
						.stream = ring->stream_state.stream };
		drain_add_ring(drain, waiting, ring->head - ring->tail);
	}
}

uint64_t kernel_reader_drain(struct kernel_reader *reader, struct drain *drain, uint64_t *settled)
{
	bool thorough = drain->is_thorough;
	bool wake_per_event = reader->tracer.hooks.environment.wake_per_event;
	uint64_t pause = !reader->tracer.hooks.has_quiet ? UINT64_MAX :
			 wake_per_event			 ? NS_PER_MS :
							   QUIET_PERIOD;
	for (uint32_t i = 0;
	     i < reader->tracer.memory.ring_count && !reader->recording->is_snapshot; i++) {
		struct kernel_ring *ring = &reader->rings[i];
		bool takes_all = thorough || wake_per_event || ring->is_behind,
		     ready = drain_ring(reader, ring, drain, takes_all);
		ring->is_behind = takes_all && !ready;
		pause = ready ? pause : wake_per_event ? RETRY_PERIOD / 16 : RETRY_PERIOD;
		*settled = ready ? *settled : MIN(*settled, ring->stream_state.stream->time);
	}
	if (thorough && reader->recording->is_snapshot)
		kernel_reader_sweep_late_fields(reader);
	output_flush_sides(reader->recording->output);
	if (thorough)
		read_counters(reader);
	return pause;
}

void kernel_reader_close(struct kernel_reader *reader)
{
	// While returns are still followed, or each call in progress could seem to have missed its
	// own.
	if (reader->rings) {
		follow_processes(reader);
		lose(reader, LOSS_MISSED_RETURN, tracer_sweep_calls(&reader->tracer));
	}
	reader->next_sweep = UINT64_MAX;
	tracer_switch(&reader->tracer, false);
	timebase_advance(&reader->recording->timebase);
	if (reader->rings)
		read_counters(reader);
	reader->is_closed = true;
}

void kernel_reader_flush(struct kernel_reader *reader)
{
	struct recording *recording = reader->recording;
	struct drain drain = { recording, .is_thorough = true };
	reader->is_impatient = true;
	for (uint32_t i = 0;
	     reader->rings && !recording->is_snapshot && i < reader->tracer.memory.ring_count;
	     i++) {
		// A program may have been preempted in the middle of its record.
		struct kernel_ring *ring = &reader->rings[i];
		ring->head = load_relaxed(&ring->area->head);
		int tries = 1000;
		while (!drain_ring(reader, ring, &drain, true) && --tries)
			usleep(1000);
		timebase_advance(&recording->timebase);
		note_lost(ring, LOSS_BUFFER_FULL, ring->area->lost[LOSS_BUFFER_FULL],
			  recording->timebase.now);
		ctf_stream_flush(ring->stream_state.stream);
		if (!tries) {
			recording->has_gaps = true;
			recording->warn(error_new("a task on CPU %u never finished its event, so "
						  "the last ones there are missing",
						  ring->stream_state.cpu));
		}
	}
	if (reader->rings)
		read_counters(reader);
	reader->is_impatient = false;
}

void kernel_reader_measure(const struct kernel_reader *reader, struct ring_usage *usage)
{
	const struct kernel_memory *memory = &reader->tracer.memory;
	usage->ring_size = memory->ring_size;
	usage->has_state = reader->recording->state.dump.records.length;
	for (const struct kernel_ring *ring = reader->rings;
	     ring && ring < reader->rings + memory->ring_count; ring++)
		ring_usage_add(usage, ring->area->head - ring->tail, memory->ring_size,
			       memory->packet_size, ring->area->lost[LOSS_BUFFER_FULL]);
}

void kernel_reader_finish(struct kernel_reader *reader)
{
	struct recording *recording = reader->recording;
	kernel_reader_flush(reader);
	if (tracer_missed_tasks(&reader->tracer)) {
		recording->has_gaps = true;
		recording->warn(error_new("the kernel skipped the program that follows forks, so a "
					  "new task may not have been traced"));
	}
}

size_t kernel_reader_count_slow(const struct kernel_reader *reader)
{
	return hooks_count_slow(&reader->tracer.hooks);
}

void kernel_reader_switch(struct kernel_reader *reader, bool on)
{
	tracer_switch(&reader->tracer, on);
	if (on)
		cause_switches(reader);
}

static void take_cpu(void *argument, uint32_t cpu)
{
	struct kernel_memory **memories = argument;
	kernel_memory_take_cpu(memories[0], memories[1], cpu);
}

/*
 * An event runs the old program and the new one in turn, so a switch that is thrown from another
 * CPU, or at a set time, can fall between them. While we run on its CPU, no event is half done.
 */
void kernel_reader_take_over(struct kernel_reader *reader, struct kernel_reader *old)
{
	const struct geometry *geometry = &reader->tracer.options.geometry;
	struct kernel_memory *memories[] = { &reader->tracer.memory, &old->tracer.memory };
	cpu_tour_finish(cpu_tour_start(geometry, take_cpu, memories));
	if (!handover_by_timers(&reader->tracer, &old->tracer)) {
		reader->recording->has_gaps = true;
		reader->recording->warn(error_new("a CPU stayed busy in the kernel while the rules "
						  "changed, so one of its events may be missing or "
						  "repeated"));
	}
	tracer_switch(&old->tracer, false);
	kernel_memory_switch(&reader->tracer.memory, geometry, true);
}

void kernel_reader_read_counts(const struct kernel_reader *reader, struct count_visitor *visitor)
{
	visitor->user = KERNEL_UID;
	tracer_read_counts(&reader->tracer, visitor);
}
